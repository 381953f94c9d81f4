//! A sparse tensor with the names, axes and labels of its modes.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use polyad::{Sparse, Unlisted, require};

use crate::error::fault;
use crate::formats::{extension, tns};
use crate::output::Content;
use crate::{Context, Dataset, Mode, Result, Values, arrange, csv, output, selection};

/// What people call a column of counts.
const COUNT_NAMES: [&str; 6] = ["count", "counts", "n", "events", "freq", "frequency"];

/// A list of entries with a description of each mode.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Events {
    /// The entries.
    pub list: Arc<Sparse>,
    /// One for each mode.
    pub modes: Vec<Mode>,
    /// What reading did to the data, for the user to see.
    pub notes: Vec<String>,
    /// Whether the file stated no shape, so that each mode may go on past its last entry.
    pub is_open: bool,
}

/// What a file holds.
#[derive(Clone, Debug)]
pub enum Contents {
    /// Every cell.
    Full(Dataset),
    /// Some cells, by their coordinates.
    Listed(Events),
}

impl Contents {
    /// The full array, unless it is too large.
    pub fn into_full(self) -> polyad::Result<Dataset> {
        match self {
            Self::Full(data) => Ok(data),
            Self::Listed(events) => events.to_dataset(),
        }
    }

    /// What reading did to the data.
    pub fn notes(&self) -> &[String] {
        let (Self::Full(Dataset { notes, .. }) | Self::Listed(Events { notes, .. })) = self;
        notes
    }
}

impl From<Dataset> for Contents {
    /// Readers hand a list on in the place of an array's values.
    fn from(data: Dataset) -> Self {
        match data.values.list() {
            Some((list, is_open)) => {
                Self::Listed(Events { list, modes: data.modes, notes: data.notes, is_open })
            }
            None => Self::Full(data),
        }
    }
}

pub(crate) fn names_counts(column: &str) -> bool {
    COUNT_NAMES.iter().any(|name| name.eq_ignore_ascii_case(column.trim()))
}

/// What the cells without a row are, if a long table of this `shape` is best kept as a list.
///
/// They are zeros if the table counts events: its `column` of `values` is called so or is mostly 1,
/// it lists no zero, and it leaves most cells out or `repeats` some. Otherwise they are missing, and
/// the table is a list only if an array would be large and nearly empty.
///
/// ```
/// use polyad::Unlisted;
///
/// assert_eq!(polyad_io::listed_form(&[9, 9], "count", &[3.0, 2.0], false), Some(Unlisted::Zero));
/// assert_eq!(polyad_io::listed_form(&[9, 9], "stars", &[3.0, 2.0], false), None);
/// ```
pub fn listed_form(
    shape: &[usize],
    column: &str,
    values: &[f64],
    repeats: bool,
) -> Option<Unlisted> {
    let cells: f64 = shape.iter().map(|&size| size as f64).product();
    let counts =
        values.iter().all(|&value| value.is_nan() || (value >= 1.0 && value.fract() == 0.0));
    let ones = values.iter().filter(|&&value| value == 1.0).count();
    let is_thin = 2.0 * (values.len() as f64) < cells;
    if counts
        && if names_counts(column) {
            is_thin || repeats
        } else {
            is_thin && 3 * ones > values.len()
        }
    {
        Some(Unlisted::Zero)
    } else {
        (!Sparse::is_compact(shape, values.len())).then_some(Unlisted::Missing)
    }
}

impl Events {
    /// A list and its modes, of which there may be none.
    ///
    /// ```
    /// use polyad::{Sparse, Unlisted, ndarray::array};
    ///
    /// let list = Sparse::new(array![[0, 2], [1, 0]].view(), &[4.0, 5.0], None, Unlisted::Zero)?;
    /// let events = polyad_io::Events::new(list, Vec::new())?.without("1", &["1"])?;
    /// assert_eq!(events.to_dataset()?.values.block().to_vec::<f64>(), [0.0, 4.0, 0.0, 0.0]);
    /// # Ok::<(), polyad::Error>(())
    /// ```
    pub fn new(list: impl Into<Arc<Sparse>>, mut modes: Vec<Mode>) -> polyad::Result<Self> {
        let list = list.into();
        if modes.is_empty() {
            modes.resize(list.shape().len(), Mode::default());
        }
        crate::dataset::check_modes(&modes, list.shape())?;
        Ok(Self { list, modes, notes: Vec::new(), is_open: false })
    }

    /// All that a fit takes up but the values.
    pub fn context(&self) -> Context {
        Context { modes: self.modes.clone(), ..Context::default() }
    }

    /// The full array, unless it is too large.
    pub fn to_dataset(&self) -> polyad::Result<Dataset> {
        let (values, _) = self.list.to_dense()?.into_raw_vec_and_offset();
        let values = Values::from_reals(values, self.list.shape());
        Ok(Dataset::new(values, self.modes.clone(), self.notes.clone()))
    }

    /// As [`Dataset::select`].
    pub fn select(self, mode: &str, slabs: &[impl AsRef<str>]) -> polyad::Result<Self> {
        self.narrowed(mode, slabs, true)
    }

    /// As [`Dataset::without`].
    pub fn without(self, mode: &str, slabs: &[impl AsRef<str>]) -> polyad::Result<Self> {
        self.narrowed(mode, slabs, false)
    }

    fn narrowed(
        mut self,
        name: &str,
        slabs: &[impl AsRef<str>],
        keep: bool,
    ) -> polyad::Result<Self> {
        let mode = selection::mode_called(&self.modes, name)?;
        let (kept, note) = self.modes[mode].chosen((mode, self.list.shape()[mode]), slabs, keep)?;
        self.notes.push(note);
        self.take(mode, &kept)
    }

    /// Keeps these slabs of `mode`, by their numbers from 0, in this order.
    pub fn take(mut self, mode: usize, kept: &[usize]) -> polyad::Result<Self> {
        let mut shape = self.list.shape().to_vec();
        let mut places = vec![None; std::mem::replace(&mut shape[mode], kept.len())];
        for (place, &slab) in kept.iter().enumerate() {
            require!(
                places.get_mut(slab).is_some_and(|own| own.replace(place).is_none()),
                "slab {slab} of mode {mode} does not exist, or is taken twice"
            );
        }
        let moved =
            |index: &mut [usize], value| places[index[mode]].map(|to| (index[mode] = to, value).1);
        self.list = self.list.filter_map(&shape, moved)?.into();
        self.modes[mode] = self.modes[mode].select(kept);
        Ok(self)
    }

    /// The entries on the modes `wanted` of a model of this `shape`; the slabs of mode `free` are new
    /// ones. A label that the list lacks has no entries, and one that the model lacks loses its own.
    pub fn arranged_like(
        self,
        wanted: &[Mode],
        shape: &[usize],
        free: Option<usize>,
    ) -> polyad::Result<Self> {
        let own = self.list.shape();
        let places =
            arrange::places(&self.modes, wanted, free).filter(|_| own.len() == shape.len());
        // If the modes differ in number, whoever uses the list will report that.
        let Some(places) = places else { return Ok(self) };
        let (mut modes, mut lengths, mut slabs) = (wanted.to_vec(), shape.to_vec(), Vec::new());
        let is_named = |mode: &Mode| mode.labels.is_some() || mode.axis.is_some();
        for ((mode, &size), &place) in self.modes.iter().zip(own).zip(&places) {
            let by_name = Some(place) != free && is_named(mode) && is_named(&wanted[place]);
            slabs.push(by_name.then(|| {
                let known: HashMap<_, _> =
                    (0..shape[place]).map(|at| (wanted[place].slab_name(at), at)).collect();
                Vec::from_fn(size, |slab| known.get(&mode.slab_name(slab)).copied())
            }));
            if Some(place) == free || !(by_name || (self.is_open && size <= shape[place])) {
                (modes[place], lengths[place]) = (mode.clone(), size);
            }
        }
        let mut given = vec![0; own.len()];
        let list = self.list.filter_map(&lengths, |index, value| {
            given.copy_from_slice(index);
            for ((&at, slabs), &place) in given.iter().zip(&slabs).zip(&places) {
                index[place] = slabs.as_ref().map_or(Some(at), |slabs| slabs[at])?;
            }
            Some(value)
        })?;
        let (mut notes, lost) = (self.notes, self.list.len() - list.len());
        require!(
            lost == 0 || !list.is_empty(),
            "no entry has labels that the model knows in all its modes"
        );
        notes.extend((lost > 0).then(|| {
            format!(
                "left out {lost} of {} entries, which have labels that the model lacks",
                self.list.len()
            )
        }));
        Ok(Self { list: list.into(), modes, notes, is_open: false })
    }

    /// As [`Dataset::save`]. A `.tns` or `.tns.gz` file gets the list, and so does a `.csv` file if
    /// the array is large and nearly empty.
    pub fn save(&self, path: &Path) -> Result<Vec<String>> {
        Content::Data.may_replace(path)?;
        self.overwrite(path)
    }

    /// As [`Events::save`], whatever `path` holds.
    pub fn overwrite(&self, path: &Path) -> Result<Vec<String>> {
        let (list, kind) = (&*self.list, extension(path));
        let (is_compact, is_complete) =
            (Sparse::is_compact(list.shape(), list.len()), list.unlisted() == Unlisted::Zero);
        let mut notes = Vec::new();
        if tns::is_named(path) && (is_complete || !is_compact) {
            output::write(path, |out| {
                tns::write_file(out, path, |out| tns::write_list(out, list))
            })?;
            let has_modes = self.modes.iter().any(|mode| *mode != Mode::default());
            notes.extend(
                has_modes.then(|| "a .tns file cannot hold the axes and labels; .csv can".into()),
            );
        } else if kind == "csv" && !is_compact {
            output::write(path, |out| self.write_table(out))?;
        } else {
            let full =
                self.to_dataset().map_err(|why| fault!("{why}; write .tns or .csv").in_file(path));
            return full?.overwrite(path);
        }
        if !is_complete || kind == "csv" {
            let unlisted = list.unlisted();
            notes.push(format!(
                "the file does not say that unlisted cells are {unlisted}; read it with --unlisted {unlisted} (unlisted= in Python)"
            ));
        }
        Ok(notes)
    }

    fn write_table(&self, out: &mut impl Write) -> io::Result<()> {
        let columns = csv::write_heads(out, &self.modes, self.list.shape())?;
        let mut written = writeln!(out, "value");
        self.list.for_each(|index, value| {
            if written.is_ok() {
                written = csv::write_row(out, &columns, index, value);
            }
        });
        written
    }
}

/// The shape, and a line for each mode that has a description.
impl std::fmt::Display for Events {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}", self.list)?;
        crate::dataset::describe_modes(out, &self.modes)
    }
}
