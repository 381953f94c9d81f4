//! The file formats, and the choice among them.

pub(crate) mod aqualog;
mod cf;
pub(crate) mod folder;
mod hdf5;
mod lzf;
pub(crate) mod mat;
mod netcdf;
pub(crate) mod npy;
pub(crate) mod npz;
mod sparse;
pub(crate) mod stack;
pub(crate) mod table;
pub(crate) mod tns;
mod toolbox;
pub(crate) mod variables;

use std::cell::RefCell;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use encoding_rs::Encoding;
use polyad::{Unlisted, named};
use serde::Deserialize;

use self::aqualog::Role;
use crate::error::{Fault, Parsed, fault};
use crate::values::Bytes;
use crate::{Contents, Dataset, Result};

named! {
    /// How a table of text or a spreadsheet is laid out.
    pub enum Layout as "layout" {
        /// A matrix with its axes or labels in the first row and column.
        Grid = "grid",
        /// A row for each entry: a column for each mode, and one for the value.
        Long = "long",
        /// A column for each mode but the last, and one for each slab of that.
        Wide = "wide",
        /// Numbers alone.
        Matrix = "matrix",
        /// A row for each event, with a column for each mode and perhaps one of counts.
        Events = "events",
    }
}

named! {
    /// The mark between the whole part of a number and its fraction.
    pub enum Decimal as "decimal mark" {
        /// `1,234.5`
        Point = "point",
        /// `1.234,5`
        Comma = "comma",
    }
}

named! {
    /// One of the two ways through a matrix.
    pub enum Direction as "direction" {
        /// Its rows, or the first of two modes.
        Rows = "rows",
        /// Its columns, or the second of two modes.
        Columns = "columns",
    }
}

/// How to read a file. What is left out is found from the file.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ReadOptions {
    /// The array to take from a file that holds several, the sheet of a workbook, or the column of
    /// a long table that holds the values.
    pub variable: Option<String>,
    /// Ignore the keep-lists of a PLS_Toolbox `dataset`.
    pub keep_all: bool,
    /// Interpolate the files of a folder, or the sheets of a workbook, on to their most common grid.
    pub align: bool,
    /// Let the files of a folder differ in their rows, as chromatograms do. Each starts at the first
    /// row, and the shorter ones end in gaps.
    pub unequal: bool,
    /// How a table is laid out.
    pub layout: Option<Layout>,
    /// The columns of a long table to use: those of the modes in order, then that of the values.
    /// For a wide table, those of the modes alone.
    pub columns: Option<Vec<String>>,
    /// The line of a table's header, from 1.
    pub header_line: Option<usize>,
    /// The decimal mark of a table.
    pub decimal: Option<Decimal>,
    /// What the entries are that a sparse tensor or a long table leaves out.
    pub unlisted: Option<Unlisted>,
    /// The encoding of text, such as `windows-1252`, if it is not UTF-8.
    pub encoding: Option<String>,
    /// Whether a `.tns` matrix lists its rows one after the other, as by default, or its columns.
    pub matrix_order: Option<Direction>,
}

impl ReadOptions {
    /// Python spells some encodings with a hyphen that their standard names lack.
    fn text_encoding(&self) -> Parsed<&'static Encoding> {
        let Some(name) = &self.encoding else { return Ok(encoding_rs::UTF_8) };
        [name.clone(), name.replace(['-', '_'], "")]
            .iter()
            .find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()))
            .ok_or_else(|| {
                fault!("there is no encoding named {name:?}; usual ones are windows-1252, shift_jis and gbk")
            })
    }
}

/// Reads an array from a file or a folder of grids, with whatever is said of its modes.
/// `docs/files.md` lists the formats. Values of over 256 MiB stay in their file where its
/// format allows, and that file must not be written to while they are in use.
///
/// ```
/// let folder = tempfile::tempdir()?;
/// let path = folder.path().join("sample.csv");
/// std::fs::write(&path, "River water\n;255;250\n300;1,5;2,5\n302;3,5;4,5\n")?;
/// let data = polyad_io::read(&path, &Default::default())?;
/// assert_eq!(data.modes[1].axis, Some(vec![250.0, 255.0]));
/// assert_eq!(data.values.block().to_vec::<f64>(), [2.5, 1.5, 4.5, 3.5]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn read(path: &Path, options: &ReadOptions) -> Result<Dataset> {
    read_mapped(path, options).map(|data| Dataset { values: data.values.detached(), ..data })
}

/// As [`read`], but values of any size may stay in their file.
pub fn read_mapped(path: &Path, options: &ReadOptions) -> Result<Dataset> {
    read_contents(path, options)?.into_full().map_err(|error| Fault::from(error).in_file(path))
}

/// As [`read_mapped`], but a sparse tensor or a table of events stays a list, whatever its shape.
///
/// ```
/// let folder = tempfile::tempdir()?;
/// let path = folder.path().join("log.tns");
/// std::fs::write(&path, "1 1 1 2\n90000 70000 800 1\n")?;
/// let polyad_io::Contents::Listed(events) = polyad_io::read_contents(&path, &Default::default())? else { panic!() };
/// assert_eq!(events.list.shape(), [90000, 70000, 800]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn read_contents(path: &Path, options: &ReadOptions) -> Result<Contents> {
    let data = if crate::sigmf::is_recording(path) {
        crate::sigmf::read(path)?
    } else if path.is_dir() {
        folder::read(path, &[Role::Sample, Role::Processed], options)?
    } else {
        unpacked(Bytes::of_file(path)?, path, options).map_err(|fault| fault.in_file(path))?
    };
    Ok(data.into())
}

/// Reads the content of a file. Its `name` tells a `.tns` file from a table, and appears in errors.
///
/// ```
/// let data = polyad_io::read_bytes(b"2 1 3 0.5".to_vec(), "a.tns".as_ref(), &Default::default())?;
/// assert_eq!(data.values.shape(), [2, 1, 3]);
/// # Ok::<(), polyad_io::Error>(())
/// ```
pub fn read_bytes(content: Vec<u8>, name: &Path, options: &ReadOptions) -> Result<Dataset> {
    unpacked(Bytes::Owned(content), name, options)
        .and_then(expanded)
        .map_err(|fault| fault.in_file(name))
}

/// `path`, and for a folder the files in it that [`read`] opens. No output may replace these.
///
/// ```
/// assert_eq!(polyad_io::files_read("data.npy".as_ref()).len(), 1);
/// ```
pub fn files_read(path: &Path) -> Vec<PathBuf> {
    if crate::sigmf::is_recording(path) {
        return crate::sigmf::files(path);
    }
    let inside =
        folder::Listing::of(path).unwrap_or_default().tables.into_iter().map(|member| member.path);
    std::iter::once(path.into()).chain(inside).collect()
}

/// The end of a file's name, in lower case.
pub(crate) fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// The text of a file. A byte order mark overrules `encoding`.
fn decode<'a>(bytes: &'a [u8], encoding: &'static Encoding) -> std::borrow::Cow<'a, str> {
    encoding.decode(bytes).0
}

/// A reader's result as a full array.
fn expanded(data: Dataset) -> Parsed<Dataset> {
    Ok(Contents::from(data).into_full()?)
}

/// Reads a file, which gzip may have packed if its name says so.
fn unpacked(bytes: Bytes, name: &Path, options: &ReadOptions) -> Parsed<Dataset> {
    if extension(name) != "gz" {
        return parse(bytes, &extension(name), options);
    }
    let mut content = Vec::new();
    // Browsers unpack a download, and keep its name.
    if bytes.starts_with(b"\x1f\x8b") {
        let (mut packed, mut room) = (flate2::read::MultiGzDecoder::new(&bytes[..]), 1 << 26);
        let damaged = |error| fault!("the gzip file is cut short or damaged: {error}");
        while packed.by_ref().take(room).read_to_end(&mut content).map_err(damaged)? > 0 {
            room = content.len() as u64;
            polyad::memory::check("unpacking this file", 2.0 * room as f64)?;
        }
    } else {
        content.extend_from_slice(&bytes);
    }
    parse(Bytes::Owned(content), &extension(&name.with_extension("")), options)
}

fn parse(bytes: Bytes, extension: &str, options: &ReadOptions) -> Parsed<Dataset> {
    let data = if bytes.is_empty() {
        return Err(fault!("the file is empty"));
    } else if bytes.starts_with(npy::MAGIC) {
        npy::read(bytes)?.into()
    } else if bytes.starts_with(npz::MAGIC) && !table::is_workbook(&bytes) {
        variables::dataset(&npz::variables(&RefCell::new(npz::Archive::open(&bytes)?))?, options)?
    } else if let Some(big_endian) = mat::byte_order(&bytes) {
        variables::dataset(&mat::variables(Arc::new(bytes), big_endian)?, options)?
    } else if hdf5::recognizes(&bytes) {
        hdf5::read(Arc::new(bytes), options)?
    } else if let Some(format) = netcdf::format(&bytes) {
        netcdf::read(Arc::new(bytes), format, options)?
    } else if extension == "tns" || tns::recognizes(&bytes) {
        tns::read(&decode(&bytes, options.text_encoding()?), options)?
    } else {
        match extension {
            "mat" => {
                return Err(fault!(
                    "the file is cut short, or is no MAT file of version 5 or later; in MATLAB, save it with save -v7"
                ));
            }
            "npy" | "npz" | "h5" | "hdf5" | "nc" => {
                return Err(fault!("the file is cut short, or is no .{extension} file"));
            }
            _ => table::read(&bytes, options)?,
        }
    };
    if data.values.shape().is_empty() || data.values.shape().contains(&0) {
        return Err(fault!("the array is empty, or a single number"));
    }
    Ok(data)
}
