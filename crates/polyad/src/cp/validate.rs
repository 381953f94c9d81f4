//! Whether a model's components recur: in parts of the data (Harshman and De Sarbo 1984; the splits
//! are those of Murphy et al. 2013), and from independent starts.

use ndarray::Array2;
use polyad_kernel::{Field, c64, mix};
use serde::{Deserialize, Serialize};

use crate::cp::search;
use crate::source::{Reading, Source};
use crate::{
    Error, Fit, Init, Model, Observer, Options, Result, StopReason, match_models, require,
};

/// Tucker's congruence above which two columns count as the same (Lorenzo-Seva and ten Berge 2006).
const SAME: f64 = 0.95;
/// The most splits, and the most groups.
const MOST_PARTS: usize = 100;

/// How to divide the slabs of a mode.
#[derive(Clone, Debug, PartialEq)]
pub enum Split {
    /// In two, this many times. The first three pair the quarters that dealing out the slabs
    /// gives, and the others are random.
    Halves(usize),
    /// By the name of each slab's group. Every two groups are compared.
    Groups(Vec<String>),
}

/// The fit of some slabs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    /// Its group, or its split and side, as in `1a`.
    pub name: String,
    /// The slabs that it holds.
    pub slabs: Vec<usize>,
    /// For each mode and component, the unit column, in the order and with the signs or phases of
    /// the whole model. The mode that was split has a row for each of `slabs`.
    pub columns: Vec<Vec<Vec<c64>>>,
}

/// How well two parts agree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    /// Their places among the parts.
    pub parts: [usize; 2],
    /// For each mode that was not split, and each component, Tucker's congruence.
    pub congruence: Vec<Vec<f64>>,
}

/// Fits of parts of the data, matched to a model of the whole.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SplitHalf {
    /// The mode that was split.
    pub mode: usize,
    /// The parts.
    pub parts: Vec<Part>,
    /// The pairs of parts that share no slab and are compared.
    pub comparisons: Vec<Comparison>,
    /// For each component, its lowest congruence in any mode and comparison.
    pub worst: Vec<f64>,
    /// Whether all of those are above 0.95.
    pub validated: bool,
    /// What to know before trusting the result.
    pub warnings: Vec<String>,
}

impl std::fmt::Display for SplitHalf {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        writeln!(out, "component  lowest congruence")?;
        for (f, worst) in self.worst.iter().enumerate() {
            writeln!(out, "{f:<11}{worst:.3}")?;
        }
        write!(out, "{}", self.conclusion())
    }
}

impl SplitHalf {
    /// Whether this can be the validation of a model of this shape and rank.
    pub fn suits(&self, shape: &[usize], rank: usize) -> bool {
        let suits = |part: &Part| {
            let length =
                |mode: usize| if mode == self.mode { part.slabs.len() } else { shape[mode] };
            part.columns.len() == shape.len()
                && part.columns.iter().enumerate().all(|(mode, columns)| {
                    columns.len() == rank
                        && columns.iter().all(|column| column.len() == length(mode))
                })
        };
        self.worst.len() == rank && self.parts.iter().all(suits)
    }

    /// The result in a sentence.
    pub fn conclusion(&self) -> String {
        let failed = crate::text::list((0..self.worst.len()).filter(|&f| self.worst[f] <= SAME));
        let count = self.comparisons.len();
        let tests =
            if count == 1 { "the comparison".into() } else { format!("all {count} comparisons") };
        if self.validated {
            format!("Validated: every component has a congruence above {SAME} in {tests}.")
        } else {
            format!(
                "Not validated: components {failed} do not keep a congruence above {SAME} in {tests}."
            )
        }
    }
}

/// Where one random start ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arrival {
    /// As in [`Summary`](crate::Summary).
    pub relative_error: f64,
    /// Its worst component's congruence with the model, over all modes.
    pub congruence: f64,
    /// Whether it converged.
    pub converged: bool,
}

/// Which of `size` slabs are in each half of the split of this `number`.
pub(crate) fn halves(size: usize, number: usize, seed: u64) -> [Vec<bool>; 2] {
    let mut order: Vec<usize> = (0..size).collect();
    if number >= 3 {
        order.sort_by_key(|&slab| mix(slab as u64 ^ mix(seed ^ mix(number as u64))));
    }
    let mut first = vec![false; size];
    for (at, slab) in order.into_iter().enumerate() {
        first[slab] = at % 4 == 0 || at % 4 == [2, 1, 3][number % 3];
    }
    let second = first.iter().map(|inside| !inside).collect();
    [first, second]
}

fn without<T: Field>(model: &Model<T>, mode: Option<usize>) -> Model<T> {
    let kept = (0..model.factors.len()).filter(|&other| Some(other) != mode);
    Model {
        weights: ndarray::Array1::ones(model.rank()),
        factors: kept.map(|other| model.factors[other].clone()).collect(),
    }
}

/// The worst component's congruence between two models, over all modes but the one `split`.
pub(crate) fn agreement<T: Field>(a: &Model<T>, b: &Model<T>, split: Option<usize>) -> Result<f64> {
    let matching = match_models(&without(a, split), &without(b, split))?;
    Ok(matching.congruence.into_iter().fold(1.0, f64::min))
}

fn inner(first: &[c64], second: &[c64]) -> c64 {
    first.iter().zip(second).map(|(a, b)| a.conj() * b).sum()
}

/// The columns of `model` on `slabs` of `mode`, in the order and with the phases of `whole`.
fn aligned<T: Field>(
    model: &Model<T>,
    whole: &Model<T>,
    mode: usize,
    slabs: &[usize],
) -> Result<Vec<Vec<Vec<c64>>>> {
    let order = match_models(&without(model, Some(mode)), &without(whole, Some(mode)))?.order;
    let column = |factors: &[Array2<T>], at: usize, f: usize| -> Vec<c64> {
        let column = factors[at].column(f).mapv(T::complex);
        if at == mode { slabs.iter().map(|&slab| column[slab]).collect() } else { column.to_vec() }
    };
    let turned = |at: usize, f: usize| {
        let own = column(&model.factors, at, order[f]);
        let phase = c64::cis(inner(&own, &column(&whole.factors, at, f)).arg());
        own.into_iter().map(|value| value * phase).collect()
    };
    Ok(Vec::from_fn(model.factors.len(), |at| Vec::from_fn(order.len(), |f| turned(at, f))))
}

/// Each part's name and slabs, and the pairs to compare.
type Division = (Vec<(String, Vec<bool>)>, Vec<[usize; 2]>);

impl Split {
    fn divide(&self, size: usize, seed: u64) -> Result<Division> {
        match self {
            &Self::Halves(count) => {
                require!(
                    (1..=MOST_PARTS).contains(&count),
                    "splits is {count}; it must be from 1 to {MOST_PARTS}"
                );
                require!(
                    size >= 4,
                    "the mode has {size} slabs, too few to split; choose a longer mode"
                );
                let named = |number: usize| {
                    let names = ['a', 'b'].map(|side| format!("{}{side}", number + 1));
                    names.into_iter().zip(halves(size, number, seed))
                };
                let pairs = Vec::from_fn(count, |number| [2 * number, 2 * number + 1]);
                Ok(((0..count).flat_map(named).collect(), pairs))
            }
            Self::Groups(groups) => {
                require!(
                    groups.len() == size,
                    "groups has {} entries for {size} slabs",
                    groups.len()
                );
                let names: std::collections::BTreeSet<_> = groups.iter().collect();
                let count = names.len();
                require!(
                    (2..=MOST_PARTS).contains(&count),
                    "there are {count} groups; there must be 2 to {MOST_PARTS}"
                );
                let members = |name: &String| groups.iter().map(|own| own == name).collect();
                let pairs = (0..count).flat_map(|a| (a + 1..count).map(move |b| [a, b])).collect();
                Ok((names.into_iter().map(|name| (name.clone(), members(name))).collect(), pairs))
            }
        }
    }
}

fn finished<T>(fit: Fit<T>) -> Result<Fit<T>> {
    if fit.summary.stop_reason == StopReason::Cancelled {
        return Err(Error::Source("the validation was interrupted".into()));
    }
    Ok(fit)
}

impl Options {
    /// Fits parts of the slabs of `mode`, each with a search of its own, and matches them to
    /// `whole`, a model of all of `source`.
    ///
    /// ```
    /// use polyad::{Model, Options, Split, Tensor, random};
    ///
    /// let x = Model::<f64>::canonical(random::factors(&mut random::generator(0, 0), &[9, 10, 11], 2), 1.0).to_tensor();
    /// let (options, data) = (Options::new(2), Tensor::new(&x, None)?);
    /// let whole = options.fit(&x)?.model;
    /// assert!(options.split_half(&data, &whole, 0, &Split::Halves(3), &mut ())?.validated);
    /// # Ok::<(), polyad::Error>(())
    /// ```
    pub fn split_half<T: Field>(
        &self,
        source: &dyn Source<T>,
        whole: &Model<T>,
        mode: usize,
        split: &Split,
        observer: &mut dyn Observer,
    ) -> Result<SplitHalf> {
        let shape = source.describe().shape;
        require!(
            mode < shape.len(),
            "mode is {mode}, but the data has modes 0 to {}",
            shape.len() - 1
        );
        let (division, pairs) = split.divide(shape[mode], self.seed)?;
        let (mut parts, mut warnings) = (Vec::new(), Vec::new());
        for (name, inside) in division {
            let mut slab_weights = vec![Vec::new(); shape.len()];
            slab_weights[mode] = inside.iter().copied().map(f64::from).collect();
            let reading = Reading { slab_weights, ..Reading::default() };
            type Run<T> =
                fn(&dyn Source<T>, Reading, &Options, &mut dyn Observer) -> Result<Fit<T>>;
            let run = polyad_kernel::compiled!(search::fit_reading as Run<T>);
            let fit = finished(run(source, reading, self, observer)?)?;
            let slabs: Vec<usize> = (0..inside.len()).filter(|&slab| inside[slab]).collect();
            if !fit.summary.converged {
                let cause = fit.summary.stop_reason;
                warnings.push(format!("the fit of part {name} has not converged ({cause})"));
            }
            if slabs.len() < self.rank {
                warnings.push(format!("part {name} has fewer slabs than components"));
            }
            parts.push(Part { name, columns: aligned(&fit.model, whole, mode, &slabs)?, slabs });
        }
        let compare = |[a, b]: [usize; 2]| {
            let of_mode = |at: usize| {
                let both = parts[a].columns[at].iter().zip(&parts[b].columns[at]);
                both.map(|(a, b)| inner(a, b).norm().min(1.0)).collect()
            };
            let congruence = (0..shape.len()).filter(|&at| at != mode).map(of_mode).collect();
            Comparison { parts: [a, b], congruence }
        };
        let comparisons: Vec<_> = pairs.into_iter().map(compare).collect();
        let worst = Vec::from_fn(whole.rank(), |f| {
            let all = comparisons.iter().flat_map(|found| &found.congruence);
            all.map(|of_mode| of_mode[f]).fold(1.0, f64::min)
        });
        let validated = worst.iter().all(|&worst| worst > SAME);
        Ok(SplitHalf { mode, parts, comparisons, worst, validated, warnings })
    }

    /// Fits `source` from `count` random starts, and compares each with `model`.
    pub fn compare_starts<T: Field>(
        &self,
        source: &dyn Source<T>,
        model: &Model<T>,
        count: usize,
        observer: &mut dyn Observer,
    ) -> Result<Vec<Arrival>> {
        let arrive = |number: usize| {
            let options = Self { start: None, starts: None, ..self.clone() }.init(Init::Random);
            let options = options.seed(mix(self.seed).wrapping_add(number as u64));
            let Fit { model: own, summary } = finished(options.fit_source(source, observer)?)?;
            Ok(Arrival {
                relative_error: summary.relative_error,
                congruence: agreement(&own, model, None)?,
                converged: summary.converged,
            })
        };
        (0..count).map(arrive).collect()
    }
}
