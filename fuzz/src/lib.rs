//! What the fuzz targets share.

use std::io::{Cursor, Read, Write};

use polyad_io::{Layout, ReadOptions};
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

/// Ends each name and each content in a list of an archive's members.
const END: u8 = 0xa5;

/// Reads `content` as a file called `name`. Whatever is accepted must be consistent.
pub fn read(name: &str, content: &[u8], layout: Option<Layout>) {
    let options = ReadOptions { layout, ..ReadOptions::default() };
    if let Ok(data) = polyad_io::read_bytes(content.to_vec(), name.as_ref(), &options) {
        assert_eq!(data.check(), Ok(()));
    }
}

/// The members of an archive as a list. Checksums would stop every change to the archive itself.
pub fn members(archive: &[u8]) -> Vec<u8> {
    let (mut archive, mut list) = (ZipArchive::new(Cursor::new(archive)).unwrap(), Vec::new());
    for number in 0..archive.len() {
        let (mut member, mut content) = (archive.by_index(number).unwrap(), Vec::new());
        member.read_to_end(&mut content).unwrap();
        list.extend(member.name_raw().iter().chain(&[END]));
        list.extend(content.iter().map(|&byte| byte - u8::from(byte == END)).chain([END]));
    }
    list
}

/// The inverse of [`members`].
pub fn archive(list: &[u8]) -> Vec<u8> {
    let (mut out, mut parts) = (ZipWriter::new(Cursor::new(Vec::new())), list.split(|&b| b == END));
    let stored = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    while let (Some(name), Some(content)) = (parts.next(), parts.next()) {
        if out.start_file(String::from_utf8_lossy(name), stored).is_ok() {
            out.write_all(content).unwrap();
        }
    }
    out.finish().unwrap().into_inner()
}
