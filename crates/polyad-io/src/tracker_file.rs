//! The tracker file: a plain `.npz` of `factor_0`, `factor_1`, … and `tracker`, which is the whole
//! state as UTF-8 JSON. A tracker that is loaded goes on exactly as the saved one would.
//!
//! ```
//! use polyad::{ndarray::Array3, track::AnyTracker};
//! use polyad_io::tracker_file;
//!
//! let tracker = AnyTracker::new((&Array3::<f64>::ones((3, 4, 10))).into(), 1, 0.9)?;
//! let folder = tempfile::tempdir()?;
//! tracker_file::save(&tracker, &folder.path().join("state.npz"))?;
//! assert_eq!(tracker_file::load(&folder.path().join("state.npz"))?, tracker);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::io::{self, Cursor, Seek, Write};
use std::path::Path;

use polyad::track::AnyTracker;
use polyad::with_tracker;
use serde::{Deserialize, Serialize};

use crate::error::{Parsed, fault};
use crate::formats::npz::{self, Archive};
use crate::output::Content;
use crate::values::Bytes;
use crate::{Result, Values};

/// The version of the tracker files that this release writes and reads.
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Saved<State> {
    format_version: u32,
    state: State,
}

/// Writes the file. It replaces only a tracker.
pub fn save(tracker: &AnyTracker, path: &Path) -> Result<()> {
    Content::Tracker.write(path, &to_bytes(tracker), false)
}

/// Opens a file that [`save`] wrote.
pub fn load(path: &Path) -> Result<AnyTracker> {
    parse(&Bytes::of_file(path)?).map_err(|fault| fault.in_file(path))
}

/// The content of the file.
pub fn to_bytes(tracker: &AnyTracker) -> Vec<u8> {
    let mut out = Cursor::new(Vec::new());
    write(&mut out, tracker).expect("writing to memory does not fail");
    out.into_inner()
}

/// The inverse of [`to_bytes`].
pub fn from_bytes(bytes: &[u8]) -> Result<AnyTracker> {
    parse(bytes).map_err(|fault| fault.in_file(Path::new("the tracker")))
}

/// The tracker's factors, as `factor_0`, `factor_1`, ….
pub fn factor_arrays(tracker: &AnyTracker) -> Vec<(String, Values)> {
    with_tracker!(tracker, tracker => tracker.factors().iter().enumerate().map(|(mode, factor)| {
        (format!("factor_{mode}"), Values::from_array(factor))
    }).collect())
}

fn write(out: impl Write + Seek, tracker: &AnyTracker) -> io::Result<()> {
    let text = serde_json::to_string(&Saved { format_version: VERSION, state: tracker })?;
    let mut arrays = factor_arrays(tracker);
    arrays.push(("tracker".into(), Values::from_text(text)));
    npz::write(out, arrays.iter().map(|(name, values)| (&**name, values)))
}

fn parse(bytes: &[u8]) -> Parsed<AnyTracker> {
    let text = Archive::open(bytes)
        .and_then(|mut archive| archive.array("tracker"))
        .map_err(|fault| fault!("this is not a polyad tracker file; {}", fault.0))?;
    let damaged = |error: serde_json::Error| fault!("the tracker's state is damaged: {error}");
    let Saved::<serde::de::IgnoredAny> { format_version, .. } =
        serde_json::from_slice(text.bytes()).map_err(damaged)?;
    if format_version != VERSION {
        return Err(fault!(
            "the tracker has format version {format_version}, and this polyad reads {VERSION}; upgrade polyad"
        ));
    }
    Ok(serde_json::from_slice::<Saved<AnyTracker>>(text.bytes()).map_err(damaged)?.state)
}
