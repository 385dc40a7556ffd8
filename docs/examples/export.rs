//! Splices some columns of a table into one file, and merges the table on a key into another.
//!
//! ```sh
//! cargo run --example export -- s3://bucket/orders id,total id
//! ```

use std::io::Write;

use pqfs::{Dataset, Options, Selection};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [source, columns, key] = &arguments[..] else {
        return Err("usage: export SOURCE COLUMNS KEY".into());
    };
    let mut out = std::io::stdout();

    let table = Dataset::open(source, &Options::new())?;
    let selection = Selection::all().columns(columns);

    let spliced = table.export(&selection).write("spliced.parquet")?;
    writeln!(out, "spliced {} rows, copying {} chunks as they are", spliced.rows, spliced.copied_chunks)?;

    // The chunks are held by now, so this fetches nothing but the key.
    let merged = table.export(&selection).merge_on(key).write("merged.parquet")?;
    writeln!(out, "merged them into {} rows", merged.rows)?;
    Ok(())
}
