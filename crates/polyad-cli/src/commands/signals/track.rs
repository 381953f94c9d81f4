//! `polyad track`.

use std::io::Write;
use std::ops::Range;
use std::path::PathBuf;

use polyad::ndarray::Array2;
use polyad::track::{AnyTracker, FORGET, Tracker};
use polyad::{Error, Field, require, with_tracker};
use polyad_io::{Packing, output, tracker_file};
use polyad_signal::Numbers;

use super::files::{Data, Files, Recording, json, stored, unpacked};
use crate::console;
use crate::failure::Outcome;

/// Enough slices for a first fit, and few enough that the factors hardly drift in them.
const START: usize = 50;

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  polyad scene stream -o stream.npz\n  polyad track stream.npz --variable data --rank 3 -o rows.npz --state state.npz"
)]
pub(crate) struct Track {
    /// The number of components
    #[arg(short, long, required_unless_present = "resume")]
    rank: Option<usize>,
    /// Each slice multiplies the weight of the past by this
    #[arg(long, default_value_t = FORGET)]
    forget: f64,
    /// How many slices the first fit takes; each later one gives a time row
    #[arg(long, default_value_t = START)]
    start: usize,
    /// Go on from a saved state, with the first slice of the data
    #[arg(long, conflicts_with_all = ["rank", "forget", "start"])]
    resume: Option<PathBuf>,
    /// Where to save the state after the last slice
    #[arg(long)]
    state: Option<PathBuf>,
    #[command(flatten)]
    files: Files,
}

impl Track {
    pub fn run(self) -> Outcome {
        let data = self.files.open(Recording::TimeLast, &[&self.resume], &self.state)?;
        let shape = &data.packing.shape;
        require!(
            shape.len() >= 2 && !shape.contains(&0),
            "the data has shape {shape:?}, but a tracker needs two or more modes, with time last"
        );
        let slices = shape[shape.len() - 1];
        let (mut tracker, first) = if let Some(path) = &self.resume {
            (tracker_file::load(path)?, 0)
        } else {
            require!(
                (1..=slices).contains(&self.start),
                "--start is {}; it must be from 1 to the number of slices, {slices}",
                self.start
            );
            let (bytes, packing) = cut(&data, 0..self.start);
            (
                AnyTracker::new(unpacked(&bytes, &packing), self.rank.unwrap_or(0), self.forget)?,
                self.start,
            )
        };
        let rows = with_tracker!(&mut tracker, tracker => follow(tracker, &data, first..slices)?);
        if let Some(path) = &self.state {
            output::write(path, |out| out.write_all(&tracker_file::to_bytes(&tracker)))?;
        }
        let rows = vec![("rows", rows)];
        if let Some(path) = &self.files.output {
            let mut arrays = stored(&rows);
            arrays.extend(tracker_file::factor_arrays(&tracker));
            polyad_io::save_arrays(path, &arrays)?;
        }
        with_tracker!(&tracker, tracker => if self.files.json {
            let factors: Vec<_> = tracker.factors().into_iter().map(|factor| json(&factor.into())).collect();
            console::json(&serde_json::json!({
                "rows": json(&rows[0].1), "factors": factors, "restarts": tracker.restarts(),
            }))
        } else {
            console::result(tracker)
        })
    }
}

/// The time rows of these slices.
fn follow<T: Field>(
    tracker: &mut Tracker<T>,
    data: &Data,
    times: Range<usize>,
) -> Outcome<Numbers> {
    let mut rows = Array2::zeros((times.len(), tracker.rank()));
    for (t, mut row) in times.zip(rows.outer_iter_mut()) {
        let (bytes, mut packing) = cut(data, t..t + 1);
        packing.shape.pop();
        let found = tracker.update(unpacked(&bytes, &packing));
        row.assign(&found.map_err(|error| Error::Input(format!("slice {t}: {error}")))?);
    }
    Ok(rows.into())
}

/// A copy of some slices, so that a mapped file is never in memory as a whole.
fn cut(data: &Data, times: Range<usize>) -> (Vec<u8>, Packing) {
    let (all, mut packing) = (data.values.bytes(), data.packing.clone());
    let time = packing.shape.len() - 1;
    let slices = std::mem::replace(&mut packing.shape[time], times.len());
    let run = if packing.fortran_order { all.len() / slices } else { packing.number_type.size() };
    let parts =
        all.chunks_exact(run * slices).flat_map(|line| &line[times.start * run..times.end * run]);
    (parts.copied().collect(), packing)
}
