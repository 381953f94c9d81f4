//! What the fuzz targets share.

use polyad_io::{Layout, ReadOptions};

/// Reads `content` as a file called `name`. Whatever is accepted must be consistent.
pub fn read(name: &str, content: &[u8], layout: Option<Layout>) {
    let options = ReadOptions { layout, ..ReadOptions::default() };
    if let Ok(data) = polyad_io::read_bytes(content.to_vec(), name.as_ref(), &options) {
        assert_eq!(data.check(), Ok(()));
    }
}
