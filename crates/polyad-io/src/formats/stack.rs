//! Stacks the grids or scans of several files or sheets as samples.

use std::collections::HashMap;

use polyad::text;

use crate::error::{Parsed, fault};
use crate::interpolate::{describe, places, resample, same_axis};
use crate::{Dataset, Mode, Values, limits};

/// Grids are compared with this many kinds, so that a folder of all different ones is quick too.
const MOST_KINDS: usize = 64;

/// The data of one sample, and where it was found.
pub(crate) struct Sample {
    /// Its subfolders, file, sheet and name in the sheet, as far as it has those.
    pub place: Vec<String>,
    /// What messages call it.
    pub source: String,
    pub data: Dataset,
}

impl Sample {
    /// The only sample of a table.
    pub fn lone(data: Dataset) -> Self {
        Self { place: Vec::new(), source: String::new(), data }
    }

    /// The sample as it is seen from outside the file or sheet that holds it.
    pub fn within(mut self, place: &[String], source: &str) -> Self {
        self.place.splice(..0, place.iter().cloned());
        self.source = format!("{source} {}", self.source).trim_end().into();
        self
    }
}

/// The last name of each place, or all of its names where others end alike, as in `monday/blank`.
pub(crate) fn labels<'a>(
    places: impl Iterator<Item = &'a [String]> + Clone,
) -> Parsed<Vec<String>> {
    let mut uses: HashMap<Option<&String>, usize> = HashMap::new();
    places.clone().for_each(|place| *uses.entry(place.last()).or_default() += 1);
    let label = |place: &[String]| match place.last() {
        Some(last) if uses[&Some(last)] == 1 => last.clone(),
        _ => place.join("/"),
    };
    let labels: Vec<String> = places.map(label).collect();
    let mut seen = std::collections::HashSet::new();
    match labels.iter().find(|label| !seen.insert(*label)) {
        Some(twice) => Err(fault!("two files are named {twice}; move one out of the folder")),
        None => Ok(labels),
    }
}

/// The axes of a grid. A scan is a grid of one column.
fn axes(grid: &Dataset) -> Option<[&[f64]; 2]> {
    let columns = grid.modes.get(1).map_or(Some(&[0.0][..]), |mode| mode.axis.as_deref());
    Some([grid.modes[0].axis.as_deref()?, columns?])
}

pub(crate) fn same_mode(first: &Mode, second: &Mode) -> bool {
    match (&first.axis, &second.axis) {
        (Some(first), Some(second)) => same_axis(first, second),
        _ => first.axis == second.axis && first.labels == second.labels,
    }
}

fn same_grid(first: &Dataset, second: &Dataset) -> bool {
    first.values.shape() == second.values.shape()
        && first.modes.iter().zip(&second.modes).all(|(first, second)| same_mode(first, second))
}

/// Whether the rows of `grid` are the columns of `common`: by their names, or because the ends of
/// their axes then lie far closer.
fn is_turned(grid: &Dataset, common: &Dataset) -> bool {
    let ([rows, columns], [first, second]) = (&grid.modes[..], &common.modes[..]) else {
        return false;
    };
    if [rows, columns, first, second].iter().all(|mode| mode.name.is_some()) {
        return rows.name == second.name && columns.name == first.name && rows.name != first.name;
    }
    let apart = |own: &Mode, other: &Mode| match (own.axis.as_deref(), other.axis.as_deref()) {
        (Some([low, .., high]), Some([start, .., end])) => (low - start).abs() + (high - end).abs(),
        _ if same_mode(own, other) => 0.0,
        _ => f64::INFINITY,
    };
    let exact = same_mode(rows, second) && same_mode(columns, first) && !same_grid(grid, common);
    exact
        || 2.0 * (apart(rows, second) + apart(columns, first))
            < apart(rows, first) + apart(columns, second)
}

fn outline(grid: &Dataset) -> String {
    match axes(grid) {
        Some([rows, _]) if grid.modes.len() == 1 => format!("one scan of {}", describe(rows)),
        Some([rows, columns]) => format!("{} by {}", describe(rows), describe(columns)),
        None => format!("{} with its own labels", text::shape(grid.values.shape())),
    }
}

/// The grid that most samples have, or the first of several such.
fn commonest(samples: &[Sample]) -> Option<&Dataset> {
    let mut kinds: Vec<(&Dataset, usize)> = Vec::new();
    for Sample { data, .. } in samples {
        match kinds.iter().position(|(kind, _)| same_grid(kind, data)) {
            Some(kind) => kinds[kind].1 += 1,
            None if kinds.len() < MOST_KINDS => kinds.push((data, 1)),
            None => {}
        }
    }
    kinds.into_iter().rev().max_by_key(|(_, count)| *count).map(|(kind, _)| kind)
}

/// Fills each sample up with gaps to the rows of the longest. They keep the axis of their rows only if
/// they all start with the same one.
pub(crate) fn pad(samples: &mut [Sample]) -> Parsed<()> {
    let rows = |sample: &Sample| sample.data.values.shape()[0];
    let Some(longest) = samples.iter().max_by_key(|sample| rows(sample)) else { return Ok(()) };
    let (length, mut mode) = (rows(longest), longest.data.modes[0].clone());
    let agrees =
        |own: &Sample| same_mode(&mode.select(&Vec::from_iter(0..rows(own))), &own.data.modes[0]);
    if !samples.iter().all(agrees) {
        mode = Mode { name: mode.name, ..Mode::default() };
    }
    let listed = samples.iter().map(|own| own.data.values.shape().iter().product::<usize>()).sum();
    let widest = samples.iter().filter_map(|own| own.data.values.shape().get(1).copied()).max();
    limits::expanded(&[samples.len(), length, widest.unwrap_or(1)], listed)?;
    for Sample { data, .. } in samples {
        let (mut values, mut shape) =
            (data.values.block().to_vec::<f64>(), data.values.shape().to_vec());
        shape[0] = length;
        values.resize(shape.iter().product(), f64::NAN);
        (data.values, data.modes[0]) = (Values::from_reals(values, &shape), mode.clone());
    }
    Ok(())
}

/// Stacks real matrices or vectors. With `align`, those on other axes are interpolated.
pub(crate) fn stack(mut samples: Vec<Sample>, align: bool) -> Parsed<Dataset> {
    let common = commonest(&samples).ok_or_else(|| fault!("there is no sample"))?.clone();
    let (mut notes, mut turned) = (Vec::new(), Vec::new());
    for Sample { data, source, .. } in &mut samples {
        if is_turned(data, &common) {
            data.modes.reverse();
            data.values = data.values.clone().transposed();
            turned.push(source.clone());
        }
    }
    if !turned.is_empty() {
        notes.push(format!("transposed {} to match the others", text::list(turned)));
    }
    let odd: Vec<_> = samples.iter().filter(|sample| !same_grid(&common, &sample.data)).collect();
    if !odd.is_empty() {
        let named = text::list(
            odd.iter().map(|sample| format!("{} has {}", sample.source, outline(&sample.data))),
        );
        let mut all = odd.iter().map(|sample| &sample.data).chain([&common]);
        let cure = if all.clone().any(|grid| grid.modes.len() != common.modes.len()) {
            Some("keep grids and scans in folders of their own")
        } else if all.any(|grid| axes(grid).is_none()) {
            Some("without numbers on both axes they cannot be aligned")
        } else {
            (!align)
                .then_some("--align (align=True in Python) interpolates them on to the common grid")
        };
        if let Some(cure) = cure {
            return Err(fault!(
                "the grids differ: the common one is {}, but {named}; {cure}",
                outline(&common)
            ));
        }
        notes.push(format!(
            "interpolated on to {}, with gaps where a file does not reach: {named}",
            outline(&common)
        ));
    }
    let labels = labels(samples.iter().map(|sample| &sample.place[..]))?;
    let shape = [&[samples.len()], common.values.shape()].concat();
    let listed = samples.iter().map(|own| own.data.values.shape().iter().product::<usize>()).sum();
    let mut values = Vec::with_capacity(limits::expanded(&shape, listed)?);
    // What holds for many files, as it does for all of one instrument's, is said once.
    let mut remarks: Vec<(String, Vec<String>)> = Vec::new();
    for Sample { data, source, .. } in samples {
        let own = data.values.block().to_vec::<f64>();
        values.extend(match axes(&data).zip(axes(&common)) {
            Some((from, to)) => {
                resample(&own, from[1].len(), &places(from[0], to[0]), &places(from[1], to[1]))
            }
            None => own,
        });
        for note in data.notes {
            match remarks.iter_mut().take(MOST_KINDS).find(|(known, _)| *known == note) {
                Some((_, sources)) => sources.push(source.clone()),
                None => remarks.push((note, vec![source.clone()])),
            }
        }
    }
    notes.extend(remarks.iter().map(|(note, sources)| format!("{}: {note}", text::list(sources))));
    let samples = Mode { name: Some("sample".into()), axis: None, labels: Some(labels) };
    Ok(Dataset::new(
        Values::from_reals(values, &shape),
        [vec![samples], common.modes].concat(),
        notes,
    ))
}
