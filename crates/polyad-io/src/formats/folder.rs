//! A folder of grids or scans, stacked as samples in the natural order of their names.

use std::path::{Path, PathBuf};

use polyad::text;

use super::aqualog::{self, Role};
use super::stack::{Sample, stack};
use super::{ReadOptions, extension, table};
use crate::error::{Parsed, fault};
use crate::values::Bytes;
use crate::{Dataset, Error, Mode, Result};

/// How the names of exported tables end.
const TABLES: [&str; 10] = ["csv", "tsv", "txt", "dat", "asc", "prn", "sp", "xls", "xlsx", "xlsm"];
/// Tables are sought this many subfolders down, as in `year/month/day`.
const MOST_LEVELS: usize = 4;

/// A table in a folder.
pub(crate) struct Member {
    pub path: PathBuf,
    /// The file's name, after those of its subfolders.
    pub name: String,
    /// Its subfolders, and its name without the extension.
    pub place: Vec<String>,
}

/// The tables of a folder in natural order, and the names of whatever else is in it.
#[derive(Default)]
pub(crate) struct Listing {
    pub tables: Vec<Member>,
    others: Vec<String>,
}

impl Listing {
    /// Lists a folder. One without any table of its own has those of its subfolders.
    pub fn of(folder: &Path) -> Result<Self> {
        let mut listing = Self::default();
        listing.add(folder, &[])?;
        Ok(listing)
    }

    fn add(&mut self, folder: &Path, above: &[String]) -> Result<()> {
        let failed = |error| Error::Read(folder.into(), error);
        let mut entries = Vec::new();
        for entry in folder.read_dir().map_err(failed)? {
            let path = entry.map_err(failed)?.path();
            let stem = if path.is_dir() { path.file_name() } else { path.file_stem() };
            let [name, stem] = [path.file_name(), stem]
                .map(|name| name.unwrap_or_default().to_string_lossy().into_owned());
            // Systems hide their own files behind a point, and Excel its locks behind `~$`.
            if !name.starts_with('.') && !name.starts_with("~$") && name != "__MACOSX" {
                entries.push((stem, name, path));
            }
        }
        entries.sort_by(|a, b| table::natural_order(&a.0, &b.0).then(a.1.cmp(&b.1)));
        let (before, mut folders) = (self.tables.len(), Vec::new());
        for (stem, name, path) in entries {
            let (name, place) = ([above, &[name]].concat().join("/"), [above, &[stem]].concat());
            if path.is_dir() {
                folders.push(Member { path, name, place });
            } else if TABLES.contains(&extension(&path).as_str())
                && !table::is_prose(&Bytes::of_file(&path)?)
            {
                self.tables.push(Member { path, name, place });
            } else {
                self.others.push(name);
            }
        }
        if self.tables.len() == before && above.len() < MOST_LEVELS {
            return folders.iter().try_for_each(|inner| self.add(&inner.path, &inner.place));
        }
        self.others.extend(folders.into_iter().map(|inner| inner.name));
        Ok(())
    }

    /// Keeps those files of an Aqualog run that have a `wanted` role, and names the others.
    pub fn keep(&mut self, wanted: &[Role]) -> Vec<String> {
        let stems = self.tables.iter().filter_map(|member| member.place.last());
        let mut chosen =
            aqualog::chosen(&stems.map(String::as_str).collect::<Vec<_>>(), wanted).into_iter();
        let passed = self.tables.extract_if(.., |_| chosen.next() == Some(false));
        passed.map(|member| member.name).collect()
    }
}

pub(crate) fn read(folder: &Path, wanted: &[Role], options: &ReadOptions) -> Result<Dataset> {
    let mut listing = Listing::of(folder)?;
    let (passed, mut samples) = (listing.keep(wanted), Vec::new());
    if listing.tables.is_empty() {
        let endings = TABLES.join(", .");
        return Err(
            fault!("the folder holds no grid in a file that ends in .{endings}").in_file(folder)
        );
    }
    for member in listing.tables {
        let own = table::grids_or_scan(&Bytes::of_file(&member.path)?, options).map_err(|why| {
            fault!("{}; mend the file, or move it out of the folder", why.0).in_file(&member.path)
        })?;
        samples.extend(own.into_iter().map(|sample| sample.within(&member.place, &member.name)));
    }
    if options.unequal {
        super::stack::pad(&mut samples).map_err(|fault| fault.in_file(folder))?;
    }
    let mut data = combine(samples, options.align).map_err(|fault| fault.in_file(folder))?;
    if !passed.is_empty() {
        data.notes.push(format!(
            "left out the other files of the Aqualog run: {}; --blank and --absorbance take the same folder",
            text::list(passed)
        ));
    }
    if !listing.others.is_empty() {
        data.notes.push(format!("left out what is not a grid: {}", text::list(listing.others)));
    }
    Ok(data)
}

/// Scans with names such as `lake_ex250` or `lake/ex250` are the rows of their sample's grid.
fn combine(samples: Vec<Sample>, align: bool) -> Parsed<Dataset> {
    let split = |scan: &Sample| {
        let (last, above) = scan.place.split_last().filter(|_| scan.data.modes.len() == 1)?;
        let (sample, name, wavelength) = table::wavelength_in(last)?;
        let own = Some(sample.to_owned()).filter(|sample| !sample.is_empty());
        Some(([above, own.as_slice()].concat(), name, wavelength))
    };
    let Some(parts) = samples.iter().map(split).collect::<Option<Vec<_>>>() else {
        return stack(samples, align);
    };
    let (mut scans, mut grids) = (samples.into_iter(), Vec::new());
    for group in parts.chunk_by(|a, b| (&a.0, a.1) == (&b.0, b.1)) {
        let (place, name, _) = group[0].clone();
        let mut data = stack(scans.by_ref().take(group.len()).collect(), align)?;
        let axis = Some(group.iter().map(|(.., wavelength)| *wavelength).collect());
        data.modes[0] = Mode { name: Some(name.into()), axis, labels: data.modes[0].labels.take() };
        data.sort([0]);
        if group.len() == parts.len() {
            return Ok(data);
        }
        data.modes[0].labels = None;
        grids.push(Sample { source: place.join("/"), place, data });
    }
    stack(grids, align)
}
