//! Matches one array's modes and slabs to another's by their names, labels and axes, as is needed
//! for weights and for new samples.

use std::collections::HashMap;

use polyad::{Error, Result, require};
use serde::Serialize;

use crate::{Dataset, Mode};

/// Positions agree if they differ by less than this share of the step between slabs.
const SAME_AXIS: f64 = 0.25;

/// How to put an array in the order of another.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Arrangement {
    /// For each mode of the array, the mode of the other that it is.
    pub places: Vec<usize>,
    /// For each mode of the array, the slabs to take, unless it is in order already.
    pub slabs: Vec<Option<Vec<usize>>>,
}

impl Arrangement {
    /// Matches the modes `given` to those `wanted`, of which they may lack some. Modes without a
    /// namesake keep their order. The slabs of mode `free`, such as new samples, are left alone.
    ///
    /// ```
    /// use polyad_io::{Arrangement, Mode};
    ///
    /// let mode = |name: &str, axis: [f64; 2]| Mode { name: Some(name.into()), axis: Some(axis.into()), labels: None };
    /// let wanted = [mode("day", [1.0, 2.0]), mode("depth", [0.0, 5.0])];
    /// let given = [mode("depth", [5.0, 0.0]), mode("day", [1.0, 2.0])];
    /// let found = Arrangement::new(&given, &wanted, None)?;
    /// assert_eq!((found.places, found.slabs), (vec![1, 0], vec![Some(vec![1, 0]), None]));
    /// # Ok::<(), polyad::Error>(())
    /// ```
    pub fn new(given: &[Mode], wanted: &[Mode], free: Option<usize>) -> Result<Self> {
        let Some(places) = places(given, wanted, free) else {
            // The shapes differ, which whoever uses the array will report.
            return Ok(Self { places: (0..given.len()).collect(), slabs: vec![None; given.len()] });
        };
        let matched = |(mode, &place): (&Mode, &usize)| match Some(place) == free {
            true => Ok(None),
            false => slabs(mode, &wanted[place], place),
        };
        Ok(Self { slabs: given.iter().zip(&places).map(matched).collect::<Result<_>>()?, places })
    }

    /// Whether nothing moves.
    pub fn is_identity(&self) -> bool {
        self.places.is_sorted() && self.slabs.iter().all(Option::is_none)
    }
}

pub(crate) fn places(given: &[Mode], wanted: &[Mode], free: Option<usize>) -> Option<Vec<usize>> {
    let mut left: Vec<usize> = (0..wanted.len()).collect();
    let namesake = |mode: &Mode| {
        let name = mode.name.as_deref()?;
        let names = || left.iter().map(|&place| wanted[place].name.as_deref());
        let exact = names().position(|known| known == Some(name));
        let loose = || {
            names().position(|known| known.is_some_and(|known| known.eq_ignore_ascii_case(name)))
        };
        exact.or_else(loose).map(|at| left.remove(at))
    };
    let named: Vec<Option<usize>> = given.iter().map(namesake).collect();
    let unnamed = named.iter().filter(|place| place.is_none()).count();
    if unnamed < left.len() {
        left.retain(|&place| Some(place) != free);
    }
    let mut left = (unnamed == 0 || unnamed == left.len()).then_some(left)?.into_iter();
    named.into_iter().map(|place| place.or_else(|| left.next())).collect()
}

/// The slab of `given` for each one of `wanted`, unless they are in the same order.
fn slabs(given: &Mode, wanted: &Mode, number: usize) -> Result<Option<Vec<usize>>> {
    let name = wanted.name.clone().unwrap_or_else(|| format!("mode {number}"));
    let (found, size): (Vec<Option<usize>>, usize) = match (given, wanted) {
        (Mode { labels: Some(given), .. }, Mode { labels: Some(wanted), .. }) => {
            if given == wanted {
                return Ok(None);
            }
            let known: HashMap<&String, usize> = given.iter().zip(0..).collect();
            require!(
                known.len() == given.len(),
                "the labels of {name} repeat, and differ in order"
            );
            (wanted.iter().map(|label| known.get(label).copied()).collect(), given.len())
        }
        (Mode { axis: Some(given), .. }, Mode { axis: Some(wanted), .. }) => {
            if given == wanted {
                return Ok(None);
            }
            (positions(given, wanted), given.len())
        }
        _ => return Ok(None),
    };
    if let Some(lacking) = found.iter().position(Option::is_none) {
        return Err(Error::Input(format!(
            "the axis or the labels of {name} do not match: {} is needed and not there; put the arrays on one grid",
            wanted.slab_name(lacking)
        )));
    }
    let found: Vec<usize> = found.into_iter().flatten().collect();
    Ok(Some(found).filter(|found| !found.iter().copied().eq(0..size)))
}

fn positions(given: &[f64], wanted: &[f64]) -> Vec<Option<usize>> {
    let mut sorted = wanted.to_vec();
    sorted.sort_by(f64::total_cmp);
    let step = sorted.windows(2).map(|pair| pair[1] - pair[0]).fold(f64::MAX, f64::min);
    let mut order: Vec<usize> = (0..given.len()).collect();
    order.sort_by(|&a, &b| given[a].total_cmp(&given[b]));
    let nearest = |&position: &f64| {
        let above = order.partition_point(|&slab| given[slab] < position);
        let distance = |slab: usize| (given[slab] - position).abs();
        let near = order[above.saturating_sub(1)..order.len().min(above + 1)].iter().copied();
        near.min_by(|&a, &b| distance(a).total_cmp(&distance(b)))
            .filter(|&slab| distance(slab) <= SAME_AXIS * step)
    };
    wanted.iter().map(nearest).collect()
}

impl Dataset {
    /// The data in the order of the modes `wanted`, as an [`Arrangement`] finds it.
    pub fn arranged_like(mut self, wanted: &[Mode], free: Option<usize>) -> Result<Self> {
        self.check()?;
        let Arrangement { places, slabs } = Arrangement::new(&self.modes, wanted, free)?;
        let all = |(kept, &size): (Option<Vec<usize>>, &usize)| {
            kept.unwrap_or_else(|| (0..size).collect())
        };
        let kept: Vec<Vec<usize>> = slabs.into_iter().zip(self.values.shape()).map(all).collect();
        self.keep(&kept);
        let mut order: Vec<usize> = (0..places.len()).collect();
        order.sort_by_key(|&mode| places[mode]);
        if !order.is_sorted() {
            require!(
                self.sample_scales.is_none() || order[0] == 0,
                "normalised samples must be the first mode"
            );
            self.values = self.values.permuted(&order);
            self.modes = order.iter().map(|&mode| self.modes[mode].clone()).collect();
        }
        Ok(self)
    }
}
