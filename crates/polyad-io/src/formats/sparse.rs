//! Lists of entries by their indices.

use polyad::{Sparse, Unlisted, text};

use super::ReadOptions;
use crate::error::{Parsed, fault};
use crate::{Dataset, Values};

/// The listed entries of a sparse array.
pub(crate) struct Entries {
    /// Unless it is stated, each mode ends at its highest index.
    pub shape: Option<Vec<usize>>,
    pub modes: usize,
    /// The index of each entry, one after the other.
    pub indices: Vec<u32>,
    pub values: Vec<f64>,
    /// The index of the first slab, if the format tells. Otherwise it is 1, or 0 if an index is 0.
    pub base: Option<u32>,
}

/// An index as it is stored. One that is too large lies outside every shape.
pub(crate) fn narrow(index: usize) -> u32 {
    index.try_into().unwrap_or(u32::MAX)
}

impl Entries {
    fn base(&self) -> u32 {
        self.base.unwrap_or_else(|| u32::from(!self.indices.contains(&0)))
    }

    pub fn shape(&self) -> Vec<usize> {
        let base = self.base() as usize;
        let length = |mode| {
            let highest = self.indices.iter().skip(mode).step_by(self.modes).max();
            highest.map_or(0, |&highest| highest as usize + 1 - base)
        };
        // One mode more than the limit is enough for the shape to be refused.
        let found = || Vec::from_fn(self.modes.min(polyad::MAX_MODES + 1), length);
        self.shape.clone().unwrap_or_else(found)
    }

    /// The tensor. Repeated entries add up, as in the Tensor Toolbox. `place` says where the user
    /// finds an entry.
    pub fn read(self, options: &ReadOptions, place: &dyn Fn(usize) -> String) -> Parsed<Dataset> {
        let (shape, base, is_open) = (self.shape(), self.base(), self.shape.is_none());
        let Self { modes, mut indices, values, .. } = self;
        Sparse::check_shape(&shape)?;
        for (entry, index) in indices.chunks_exact_mut(modes).enumerate() {
            if index
                .iter()
                .zip(&shape)
                .any(|(&at, &size)| at == u32::MAX || (at - base) as usize >= size)
            {
                return Err(fault!(
                    "{} has the index {index:?}, outside the shape {}, where indices count from {base}",
                    place(entry),
                    text::shape(&shape)
                ));
            }
            index.iter_mut().for_each(|at| *at -= base);
        }
        let mut data =
            listed(&shape, (indices, values), options.unlisted.unwrap_or_default(), place)?;
        data.values = data.values.opened(is_open);
        if base == 0 {
            data.notes.insert(0, "an index is 0, so all indices count from 0".into());
        }
        data.notes.extend(options.unlisted.is_none().then(|| hint(Unlisted::Zero)));
        Ok(data)
    }
}

/// What the cells without an entry were taken to be.
pub(crate) fn hint(unlisted: Unlisted) -> String {
    let other = if unlisted == Unlisted::Zero { Unlisted::Missing } else { Unlisted::Zero };
    format!(
        "the entries that the file does not list are {unlisted}; --unlisted {other} (unlisted=\"{other}\" in Python) makes them {other} instead"
    )
}

/// The data of these entries, whose indices count from 0 and lie inside the shape. A list cannot hold
/// gaps among zeros, nor infinities, so those make it a full array if there is room.
pub(crate) fn listed(
    shape: &[usize],
    (indices, values): (Vec<u32>, Vec<f64>),
    unlisted: Unlisted,
    place: &dyn Fn(usize) -> String,
) -> Parsed<Dataset> {
    let is_odd =
        |value: &f64| value.is_infinite() || (value.is_nan() && unlisted == Unlisted::Zero);
    if values.iter().any(is_odd) && Sparse::can_expand(shape, values.len()) {
        let finite = values.iter().map(|value| if is_odd(value) { 0.0 } else { *value }).collect();
        let mut full =
            Sparse::of_rows(shape, indices.clone(), finite, unlisted, place)?.to_dense()?;
        for (index, &value) in
            indices.chunks(shape.len()).zip(&values).filter(|entry| is_odd(entry.1))
        {
            full[&Vec::from_fn(index.len(), |mode| index[mode] as usize)[..]] = value;
        }
        return Ok(Values::from_reals(full.into_raw_vec_and_offset().0, shape).into());
    }
    let kept = |value: &&f64| !value.is_nan() && (**value != 0.0 || unlisted == Unlisted::Missing);
    let given = values.iter().filter(kept).count();
    let list = Sparse::of_rows(shape, indices, values, unlisted, place)?;
    let repeats = given.saturating_sub(list.len());
    let note =
        (repeats > 0).then(|| format!("added {repeats} repeated entries to the earlier ones"));
    Ok(Dataset { notes: note.into_iter().collect(), ..Values::from_list(list).into() })
}
