//! Finds `~/.aws/config` and `~/.aws/credentials`, and reads them as leniently as the AWS CLI does.

use std::path::PathBuf;

use aws_runtime::env_config::file::{EnvConfigFileKind, EnvConfigFiles};

use crate::origin::options::variable;

/// Without `HOME`, as under mount(8), they are in the home folder that the password database names.
pub(super) fn profile_files() -> EnvConfigFiles {
    let mut files = EnvConfigFiles::builder();
    for (kind, moved, usual) in [
        (EnvConfigFileKind::Config, "AWS_CONFIG_FILE", "~/.aws/config"),
        (EnvConfigFileKind::Credentials, "AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"),
    ] {
        let path = variable(&[moved]).unwrap_or_else(|| usual.to_owned());
        let in_home = path.strip_prefix("~/").and_then(|below| Some(std::env::home_dir()?.join(below)));
        let path = in_home.unwrap_or_else(|| PathBuf::from(path));
        files = match std::fs::read_to_string(&path).map(|text| (tidy(&text), text)) {
            // Given the path, the SDK names it in its errors.
            Ok((tidied, text)) if path.is_file() && text.lines().eq(tidied.lines()) => files.with_file(kind, path),
            Ok((tidied, _)) => files.with_contents(kind, tidied),
            Err(_) => files.with_contents(kind, ""),
        };
    }
    files.build()
}

/// The SDK refuses `key: value`, and takes every indented line for the rest of a value. To the CLI, only a line that is
/// indented further than its key is that.
fn tidy(text: &str) -> String {
    let mut key_indent = None;
    let tidy_line = |line: &str| {
        let bare = line.trim_start();
        let indent = line.len() - bare.len();
        if bare.starts_with(['#', ';']) {
            return bare.to_owned();
        }
        if bare.is_empty() || key_indent.is_some_and(|key| indent > key) {
            return line.to_owned();
        }
        key_indent = (!bare.starts_with('[')).then_some(indent);
        let has_colon = key_indent.is_some() && bare.matches([':', '=']).next() == Some(":");
        if has_colon { bare.replacen(':', "=", 1) } else { bare.to_owned() }
    };
    text.lines().map(tidy_line).map(|line| line + "\n").collect()
}
