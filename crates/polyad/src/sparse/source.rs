//! Where a list lives. Solvers send passes, whose sums add up over partitions of the entries, so
//! one solver serves a list in memory and a table on a cluster.

use std::cell::Cell;
use std::ops::Deref;
use std::sync::{Arc, Mutex, OnceLock};

use polyad_kernel::sparse::{Batch, Loadings, Order, Sum, Totals, Update, update_from};
use polyad_kernel::{Matrix, Threads, mix};
use rand::RngExt;
use serde::{Deserialize, Serialize};

use super::tensor::{Census, Sparse};
use crate::{Error, Result, random, require};

/// The share of the data that is held out to choose the rank.
pub(super) const HELD_OUT: f64 = 0.1;

/// One side of a random split of the data.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub(super) seed: u64,
    /// Whether each event is drawn alone, and not each cell.
    pub(super) by_event: bool,
    pub(super) is_held_out: bool,
}

impl Part {
    /// A cell's draw hashes its index, so it does not depend on the partitions.
    fn of(self, whole: &Sparse) -> Result<Sparse> {
        whole.filter_map(whole.shape(), |index, value| {
            let cell = index.iter().fold(0, |hash, &at| mix(hash ^ at as u64).wrapping_add(1));
            let rng = &mut random::generator(self.seed, cell);
            if !self.by_event {
                return (rng.random_bool(HELD_OUT) == self.is_held_out).then_some(value);
            }
            let held = rng.sample(rand_distr::Binomial::new(value as u64, HELD_OUT).ok()?) as f64;
            Some(if self.is_held_out { held } else { value - held })
        })
    }
}

/// A list with its order by each mode, which is made when it is first needed.
struct Indexed<'a> {
    list: Box<dyn Deref<Target = Sparse> + Send + Sync + 'a>,
    others: Vec<OnceLock<Order>>,
}

impl<'a> Indexed<'a> {
    fn new(list: impl Deref<Target = Sparse> + Send + Sync + 'a) -> Self {
        Self { others: vec![OnceLock::new(); list.shape().len() - 1], list: Box::new(list) }
    }

    fn order(&self, mode: usize) -> &Order {
        match mode {
            0 => &self.list.order,
            _ => self.others[mode - 1].get_or_init(|| self.list.order.by(mode)),
        }
    }

    /// The sums of all slabs, and their surprise.
    fn sums(&self, mode: usize, sum: Sum, factors: &mut [Loadings], threads: Threads) -> Totals {
        let width = sum.width(factors[mode].rank());
        let all = Mutex::new(vec![0.0; width * factors[mode].len()]);
        let apply = &|Batch { first, sums, .. }: Batch<'_>| {
            let mut all = all.lock().expect("copying does not panic");
            all[first * width..][..sums.len()].copy_from_slice(sums);
        };
        let totals = self.order(mode).pass(sum, factors, Update { numbers: 0, apply }, threads);
        Totals { numbers: all.into_inner().expect("copying does not panic"), ..totals }
    }
}

/// What a solver asks of every partition.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    part: Option<Part>,
    /// The mode, the sum and the factors of a pass. Without one, the census is asked for.
    pass: Option<(usize, Sum, Vec<Matrix<f64>>)>,
}

/// What one or more partitions reply.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Answer {
    census: Census,
    surprise: f64,
    sums: Vec<f64>,
}

impl Answer {
    /// Adds the answer of further partitions.
    pub fn absorb(&mut self, other: Self) {
        self.census.absorb(other.census);
        self.surprise += other.surprise;
        self.sums.iter_mut().zip(other.sums).for_each(|(sum, other)| *sum += other);
    }
}

type Shared = Arc<Indexed<'static>>;

/// Some entries of a tensor, on a worker. No other partition may list the same cells.
pub struct Partition {
    whole: Shared,
    /// The two sides of the latest split.
    parts: Mutex<[Option<(Part, Shared)>; 2]>,
}

impl Partition {
    /// The partition of these entries.
    pub fn new(list: Arc<Sparse>) -> Self {
        Self { whole: Arc::new(Indexed::new(list)), parts: Mutex::default() }
    }

    fn list(&self) -> &Sparse {
        &self.whole.list
    }

    fn part(&self, part: Part) -> Result<Shared> {
        let mut parts = self.parts.lock().expect("splitting does not panic");
        let slot = &mut parts[usize::from(part.is_held_out)];
        let indexed = match slot.take_if(|(known, _)| *known == part) {
            Some((_, indexed)) => indexed,
            None => Arc::new(Indexed::new(Box::new(part.of(self.list())?))),
        };
        Ok(slot.insert((part, indexed)).1.clone())
    }

    /// Its answer. The worker's own threads share the cores, so the pass takes one.
    pub fn answer(&self, request: &Request) -> Result<Answer> {
        let indexed =
            request.part.map_or_else(|| Ok(self.whole.clone()), |part| self.part(part))?;
        let mut totals = Totals::default();
        if let Some((mode, sum, factors)) = &request.pass {
            require!(
                factors.iter().map(Matrix::rows).eq(self.list().shape().iter().copied()),
                "a partition does not have the model's shape"
            );
            let mut factors: Vec<_> = factors.iter().map(Loadings::from).collect();
            totals = indexed.sums(*mode, *sum, &mut factors, Threads::ONE);
        }
        let census = indexed.list.census.clone();
        Ok(Answer { census, surprise: totals.surprise, sums: totals.numbers })
    }
}

/// The data of a sparse fit.
#[derive(Clone, Copy)]
pub enum Listing<'a> {
    /// A list in memory.
    Local(&'a Sparse),
    /// A function that adds up the answers of all partitions.
    Remote(&'a dyn Fn(&Request) -> Result<Answer>),
}

impl<'a> From<&'a Sparse> for Listing<'a> {
    fn from(list: &'a Sparse) -> Self {
        Self::Local(list)
    }
}

enum Place<'a> {
    Here(Indexed<'a>),
    There(&'a dyn Fn(&Request) -> Result<Answer>, Option<Part>),
}

/// A listing or a part of it, ready for passes.
pub(super) struct Data<'a> {
    place: Place<'a>,
    pub census: Census,
    pub threads: Threads,
    pub passes: Cell<usize>,
}

impl<'a> Data<'a> {
    pub fn new(listing: Listing<'a>, part: Option<Part>, threads: Option<usize>) -> Result<Self> {
        let (census, place) = match listing {
            Listing::Local(list) => {
                let indexed = match part {
                    Some(part) => Indexed::new(Box::new(part.of(list)?)),
                    None => Indexed::new(list),
                };
                (indexed.list.census.clone(), Place::Here(indexed))
            }
            Listing::Remote(ask) => {
                (ask(&Request { part, pass: None })?.census, Place::There(ask, part))
            }
        };
        Ok(Self { place, census, threads: Threads::at_most(threads), passes: Cell::new(0) })
    }

    /// The list, if it is in memory.
    pub fn list(&self) -> Option<&Sparse> {
        if let Place::Here(indexed) = &self.place { Some(&indexed.list) } else { None }
    }

    /// Sorts the entries by all modes at once, or with `!wanted` frees those copies.
    pub fn set_sorted(&mut self, wanted: bool) {
        match &mut self.place {
            Place::Here(indexed) if wanted => {
                self.threads.map(indexed.others.len(), |other| indexed.order(other + 1).len());
            }
            Place::Here(indexed) => indexed.others.fill(OnceLock::new()),
            Place::There(..) => {}
        }
    }

    /// The sums of all slabs of `mode`, in place of an update's numbers.
    pub fn sums(&self, mode: usize, sum: Sum, factors: &mut [Loadings]) -> Result<Totals> {
        self.passes.update(|passes| passes + 1);
        match &self.place {
            Place::Here(indexed) => Ok(indexed.sums(mode, sum, factors, self.threads)),
            Place::There(ask, part) => {
                let pass = Some((mode, sum, factors.iter().map(Matrix::from).collect()));
                let Answer { surprise, sums, .. } = ask(&Request { part: *part, pass })?;
                if sums.len() != factors[mode].len() * sum.width(factors[mode].rank()) {
                    return Err(Error::Source("the workers' answer has the wrong size".into()));
                }
                Ok(Totals { surprise, numbers: sums })
            }
        }
    }

    /// Updates the factor of `mode` from each slab's `sum`.
    pub fn update(
        &self,
        (mode, sum): (usize, Sum),
        factors: &mut [Loadings],
        update: Update<'_>,
    ) -> Result<Totals> {
        if let Place::Here(indexed) = &self.place {
            self.passes.update(|passes| passes + 1);
            return Ok(indexed.order(mode).pass(sum, factors, update, self.threads));
        }
        let Totals { surprise, mut numbers } = self.sums(mode, sum, factors)?;
        Ok(Totals { surprise, numbers: update_from(&mut numbers, &mut factors[mode], update) })
    }
}
