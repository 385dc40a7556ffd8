//! The options that say which cache to use, which every command takes.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::cache::Cache;

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Cache options")]
pub(crate) struct CacheArgs {
    /// Folder of the cache [default: $XDG_CACHE_HOME/pqfs]
    #[arg(long, value_name = "DIR")]
    cache_dir: Option<PathBuf>,

    /// Size cap of the cache, as in 48MiB or 20G; the cache remembers it [default: a quarter of its disk, up to 100G]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub(super) cache_size: Option<u64>,
}

impl CacheArgs {
    /// The folder that was given, or else that of the `mount` at hand, or else the default.
    pub(crate) fn folder(&self, mount: Option<&Path>) -> io::Result<PathBuf> {
        self.cache_dir.as_deref().or(mount).map_or_else(Cache::default_folder, std::path::absolute)
    }

    pub(crate) fn open(&self, mount: Option<&Path>) -> io::Result<Arc<Cache>> {
        Cache::open(&self.folder(mount)?, self.cache_size)
    }
}

/// `K` and `KiB` are 1,024 and `KB` is 1,000, as in coreutils.
fn size(text: &str) -> Result<u64, &'static str> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len()));
    let factor = match unit.split_at_checked(1) {
        None | Some(("b", "")) if unit.len() <= 1 => Some(1.0),
        Some((prefix, rest @ ("" | "i" | "ib" | "b"))) => {
            "kmgtp".find(prefix).map(|power| if rest == "b" { 1000f64 } else { 1024f64 }.powi(power as i32 + 1))
        }
        _ => None,
    };
    let bytes = number.trim().parse::<f64>().ok().zip(factor).map(|(number, factor)| number * factor);
    bytes
        .filter(|bytes| (0.0..4e18).contains(bytes))
        .map(|bytes| bytes as u64)
        // A small bare number is a unit forgotten, and as a cap it would empty the cache.
        .filter(|bytes| !unit.is_empty() || !(1..1 << 20).contains(bytes))
        .ok_or("write a size with its unit, such as 48MiB, 500MB or 20G")
}

#[cfg(test)]
mod tests {
    #[test]
    fn sizes_are_read_as_people_write_them() {
        for (text, bytes) in
            [("0", 0), ("17B", 17), ("48MiB", 48 << 20), ("20g", 20 << 30), (" 1.5 GB", 1_500_000_000), ("2Ki", 2048)]
        {
            assert_eq!(super::size(text), Ok(bytes), "{text}");
        }
        for text in ["", "10", "G", "-1G", "1,5G", "10 bits", "nan", "1e9", "99999P", "1é"] {
            assert!(super::size(text).is_err(), "{text}");
        }
    }
}
