//! A LibSVM file is refused with its name, or gives rising indices within the width.

#![no_main]
// A plugin cannot be linked, so its reader is compiled in here.
#![allow(dead_code)]

#[path = "../../plugins/io/src/batches.rs"]
mod batches;
#[path = "../../plugins/io/src/files.rs"]
mod files;
#[path = "../../plugins/io/src/libsvm.rs"]
mod libsvm;
#[path = "../../plugins/io/src/params.rs"]
mod params;
#[path = "../../plugins/io/src/prefetch.rs"]
mod prefetch;
#[path = "../../plugins/io/src/text/mod.rs"]
mod text;
#[path = "../../plugins/io/src/workers.rs"]
mod workers;

use libsvm::{Columns, Matrix};
use params::Shard;
use text::format::Format;

const WIDTH: usize = 1000;

fn read(path: &str, shard: Shard) -> remx_sdk::Result<()> {
    let files = files::Files::find(path)?;
    let columns = Columns::of(&files, WIDTH, "data_shape")?;
    for row in text::Table::open(&files, Format::LibSvm, shard)?.rows() {
        let entries = Matrix::read(vec![&row?], columns)?.entries;
        assert!(entries.is_sorted_by(|a, b| a.0 < b.0));
        assert!(entries.iter().all(|entry| (0..WIDTH as i64).contains(&entry.0)));
    }
    Ok(())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let path = remx_fuzz::file_with(bytes).to_str().unwrap();
    for shard in [Shard::WHOLE, Shard { num_parts: 2, part_index: 1 }] {
        if let Err(error) = read(path, shard) {
            assert!(error.message().contains(path), "{error}");
        }
    }
});
