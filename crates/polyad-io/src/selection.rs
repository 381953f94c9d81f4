//! Keeps or drops slabs of a dataset, which are named as people name them.

use std::collections::HashMap;

use polyad::{Error, Result, require, text};

use crate::interpolate::{Place, describe};
use crate::values::all_slabs;
use crate::{Dataset, Mode, fluorescence};

impl Mode {
    /// The slabs that are left if those `wanted` are kept, or dropped, and a note that says so.
    pub(crate) fn chosen(
        &self,
        (number, size): (usize, usize),
        wanted: &[impl AsRef<str>],
        keep: bool,
    ) -> Result<(Vec<usize>, String)> {
        let name = self.title(number);
        let mut kept = self.find(size, wanted, &name)?;
        if !keep {
            kept.sort_unstable();
            kept = (0..size).filter(|slab| kept.binary_search(slab).is_err()).collect();
        }
        require!(!kept.is_empty(), "nothing of {name} would be left");
        let note = format!("kept {} of {size} in {name}", kept.len());
        Ok((kept, note))
    }

    /// The slabs that each of `wanted` names, in that order.
    fn find(&self, size: usize, wanted: &[impl AsRef<str>], name: &str) -> Result<Vec<usize>> {
        let mut labelled: HashMap<&str, Vec<usize>> = HashMap::new();
        for (slab, label) in self.labels.iter().flatten().enumerate() {
            labelled.entry(label).or_default().push(slab);
        }
        let counted = || self.labels.is_none().then(|| (1..=size).map(|at| at as f64).collect());
        let axis: Vec<f64> = self.axis.clone().or_else(counted).unwrap_or_default();
        let mut order: Vec<usize> = (0..axis.len()).collect();
        order.sort_by(|&a, &b| axis[a].total_cmp(&axis[b]));
        let sorted: Vec<f64> = order.iter().map(|&slab| axis[slab]).collect();
        let by_position = |text: &str| -> Option<Vec<usize>> {
            let Some((low, high)) = text.split_once(':') else {
                return Some(vec![order[Place::on(&sorted, text.trim().parse().ok()?)?.slab()?]]);
            };
            let end =
                |text: &str, open| if text.is_empty() { Some(open) } else { text.parse().ok() };
            let range = end(low, f64::NEG_INFINITY)?..=end(high, f64::INFINITY)?;
            Some((0..axis.len()).filter(|&slab| range.contains(&axis[slab])).collect())
        };
        let mut found = Vec::new();
        for text in wanted.iter().map(AsRef::as_ref) {
            let own = labelled.get(text).cloned().or_else(|| by_position(text));
            found.extend(own.filter(|own| !own.is_empty()).ok_or_else(|| {
                let known = self.labels.as_ref().map_or_else(|| describe(&sorted), text::list);
                Error::Input(format!("{name} has nothing at {text:?}; it has {known}"))
            })?);
        }
        let mut seen = vec![false; size];
        found.retain(|&slab| !std::mem::replace(&mut seen[slab], true));
        Ok(found)
    }
}

impl Dataset {
    /// Keeps these slabs of one mode, in this order. The mode is a name, or a number from 0. A slab
    /// is a label, a position on the axis, or a range `low:high` with its ends, of which either
    /// may be left out. Slabs with neither labels nor an axis count from 1.
    ///
    /// ```
    /// let mut data = polyad_io::Dataset::from(polyad_io::Values::from_slice(&[1.0, 2.0, 3.0], &[1, 3]));
    /// data.modes[1].axis = Some(vec![250.0, 255.0, 260.0]);
    /// let data = data.select("1", &["255:"])?.without("1", &["260"])?;
    /// assert_eq!(data.values.block().to_vec::<f64>(), [2.0]);
    /// # Ok::<(), polyad::Error>(())
    /// ```
    pub fn select(self, mode: &str, slabs: &[impl AsRef<str>]) -> Result<Self> {
        self.narrowed(mode, slabs, true)
    }

    /// Drops the slabs that [`Dataset::select`] would keep.
    pub fn without(self, mode: &str, slabs: &[impl AsRef<str>]) -> Result<Self> {
        self.narrowed(mode, slabs, false)
    }

    fn narrowed(self, name: &str, slabs: &[impl AsRef<str>], keep: bool) -> Result<Self> {
        self.check()?;
        let (mut data, mode) = self.with_mode(name)?;
        let (mut kept, note);
        kept = all_slabs(data.values.shape());
        (kept[mode], note) = data.modes[mode].chosen((mode, kept[mode].len()), slabs, keep)?;
        data.keep(&kept);
        data.notes.push(note);
        Ok(data)
    }

    /// The number of a mode. Emission and excitation get their names here if they lack them.
    pub(crate) fn with_mode(self, name: &str) -> Result<(Self, usize)> {
        let side = fluorescence::NAMES.iter().position(|own| own.eq_ignore_ascii_case(name));
        match (mode_called(&self.modes, name), side) {
            (Err(_), Some(side)) => {
                fluorescence::oriented(self).map(|(data, modes)| (data, modes[side]))
            }
            (found, _) => Ok((self, found?)),
        }
    }
}

/// The mode of this name, or of this number.
pub(crate) fn mode_called(modes: &[Mode], name: &str) -> Result<usize> {
    let is_named =
        |mode: &Mode| mode.name.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(name));
    let number = name.parse().ok().filter(|&number| number < modes.len());
    modes.iter().position(is_named).or(number).ok_or_else(|| {
        let known = (modes.iter().zip(0..)).map(|(mode, number): (_, usize)| {
            mode.name.clone().unwrap_or_else(|| number.to_string())
        });
        Error::Input(format!("there is no mode {name:?}; the modes are {}", text::list(known)))
    })
}
