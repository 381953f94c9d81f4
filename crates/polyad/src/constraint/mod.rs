//! Constraints on factors. Each is a cone, so it holds at any scale of a column, and each plugs into
//! the update of one factor, so it works with every loss, with weights and with missing data.

mod conform;
mod penalty;
mod spline;
mod unimodal;
mod update;
mod vandermonde;

use ndarray::Array2;
use polyad_kernel::{Field, Matrix, c64};

use crate::multilinear::kruskal_rank::unit_columns;
use crate::{Error, Result, require};

/// Slabs between the knots of a smooth factor, unless the user says otherwise.
const KNOT_SPACING: f64 = 4.0;
/// A stronger penalty leaves nothing of a model.
const MOST_STRENGTH: f64 = 1000.0;

/// A constraint on the factor of one mode.
///
/// ```
/// use polyad::{Constraint, Options, ndarray::Array3};
///
/// let x = Array3::from_shape_fn((4, 30, 5), |(i, j, k)| (1 + i + k) as f64 / (1 + j.abs_diff(9)) as f64);
/// let fit = Options::new(2).nonneg(true).constrain(1, Constraint::Unimodal).fit(&x)?;
/// assert!(fit.model.factors.iter().flatten().all(|&loading| loading >= 0.0));
/// # Ok::<(), polyad::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub enum Constraint {
    /// No loading is negative.
    Nonneg,
    /// Each column is not negative, and rises to one peak and then falls.
    Unimodal,
    /// Each column is a cubic spline with knots this many slabs apart.
    Smooth(f64),
    /// The columns are orthogonal.
    Orthogonal,
    /// Each column is a geometric sequence `c zⁱ`.
    Vandermonde,
    /// The first components have these columns, up to their norms. The others are free.
    Fixed(Array2<c64>),
    /// The factor equals that of this other mode.
    Symmetric(usize),
    /// The factor is the conjugate of that of this other mode.
    Hermitian(usize),
    /// A penalty on the squares of the loadings. A component alone shrinks by `1 / (1 + strength)`.
    Ridge(f64),
    /// A penalty on their sizes. Loadings under this share of their column's root mean square vanish.
    Sparse(f64),
}

impl Constraint {
    /// The lowest rank at which it can hold.
    pub(crate) fn least_rank(&self) -> usize {
        if let Self::Fixed(columns) = self { columns.ncols() } else { 1 }
    }

    /// The name that users see and type.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Nonneg => "nonneg",
            Self::Unimodal => "unimodal",
            Self::Smooth(_) => "smooth",
            Self::Orthogonal => "orthogonal",
            Self::Vandermonde => "vandermonde",
            Self::Fixed(_) => "fixed",
            Self::Symmetric(_) => "symmetric",
            Self::Hermitian(_) => "hermitian",
            Self::Ridge(_) => "ridge",
            Self::Sparse(_) => "sparse",
        }
    }
}

impl std::str::FromStr for Constraint {
    type Err = Error;

    /// Any constraint but `Fixed`, by name, with its number after a colon: `smooth:6`.
    fn from_str(text: &str) -> Result<Self> {
        let lower = text.to_lowercase();
        let (name, number) = lower
            .split_once(':')
            .map_or((lower.as_str(), None), |(name, number)| (name, Some(number)));
        let constraint = match (name, number) {
            ("nonneg" | "nonnegative", None) => Some(Self::Nonneg),
            ("unimodal", None) => Some(Self::Unimodal),
            ("orthogonal", None) => Some(Self::Orthogonal),
            ("vandermonde", None) => Some(Self::Vandermonde),
            ("smooth", None) => Some(Self::Smooth(KNOT_SPACING)),
            ("smooth", Some(spacing)) => spacing.parse().ok().map(Self::Smooth),
            ("symmetric", Some(mode)) => mode.parse().ok().map(Self::Symmetric),
            ("hermitian", Some(mode)) => mode.parse().ok().map(Self::Hermitian),
            ("ridge", Some(strength)) => strength.parse().ok().map(Self::Ridge),
            ("sparse", Some(strength)) => strength.parse().ok().map(Self::Sparse),
            _ => None,
        };
        let known = "nonneg, unimodal, smooth, smooth:SPACING, orthogonal, vandermonde, symmetric:MODE, hermitian:MODE, ridge:STRENGTH, sparse:STRENGTH, or fixed with a matrix";
        constraint.ok_or_else(|| {
            Error::Input(format!("unknown constraint {text:?}; choose among: {known}"))
        })
    }
}

/// What holds for the columns of one factor, and of any that are tied to it.
#[derive(Clone, Default)]
pub(crate) struct Rule<T> {
    nonneg: bool,
    unimodal: bool,
    spline: Option<spline::Spline>,
    orthogonal: bool,
    vandermonde: bool,
    penalties: penalty::Penalties,
    /// Unit columns; there may be none.
    pub known: Matrix<T>,
    /// The later modes that share this factor, and whether each has its conjugate.
    pub followers: Vec<(usize, bool)>,
    /// The earlier mode whose factor and rule this one shares.
    pub leader: Option<usize>,
}

impl<T: Field> Rule<T> {
    /// No constraint.
    pub fn free() -> Self {
        Self::default()
    }

    pub fn nonnegative() -> Self {
        Self { nonneg: true, ..Self::default() }
    }

    pub fn is_smooth(&self) -> bool {
        self.spline.is_some()
    }

    pub fn is_free(&self) -> bool {
        !(self.nonneg || self.spline.is_some() || self.orthogonal || self.vandermonde)
            && self.known.columns() == 0
    }

    fn add(
        &mut self,
        constraint: &Constraint,
        conjugate: bool,
        mode: usize,
        size: usize,
        rank: usize,
    ) -> Result<()> {
        match constraint {
            Constraint::Nonneg => self.nonneg = true,
            Constraint::Unimodal => (self.nonneg, self.unimodal) = (true, true),
            Constraint::Smooth(spacing) => {
                require!(
                    *spacing >= 1.0,
                    "smooth has a knot spacing of {spacing}; it must be at least 1"
                );
                self.spline = Some(spline::Spline::new(size, *spacing));
            }
            Constraint::Orthogonal => {
                require!(
                    size >= rank,
                    "mode {mode} has length {size}, too short for {rank} orthogonal columns"
                );
                self.orthogonal = true;
            }
            Constraint::Vandermonde => self.vandermonde = true,
            Constraint::Fixed(columns) => {
                let (rows, count) = columns.dim();
                require!(self.known.columns() == 0, "mode {mode} has fixed columns twice");
                require!(
                    rows == size && (1..=rank).contains(&count),
                    "the fixed columns of mode {mode} are {rows} × {count}; they need {size} rows and 1 to {rank} columns"
                );
                require!(
                    columns.iter().all(|value| value.finite()),
                    "the fixed columns of mode {mode} have an entry that is NaN or infinite"
                );
                require!(
                    T::COMPLEX || columns.iter().all(|value| value.im == 0.0),
                    "the fixed columns of mode {mode} are complex, but the data is real"
                );
                self.known =
                    unit_columns(&Matrix::from(columns.view()).map(|value| {
                        T::new(value.re, if conjugate { -value.im } else { value.im })
                    }));
                require!(
                    !self.known.column_norms().contains(&0.0),
                    "a fixed column of mode {mode} is zero"
                );
            }
            Constraint::Ridge(strength) | Constraint::Sparse(strength) => {
                require!(
                    (0.0..=MOST_STRENGTH).contains(strength),
                    "{} has a strength of {strength}; it must be from 0 to {MOST_STRENGTH}",
                    constraint.name()
                );
                match constraint {
                    Constraint::Ridge(_) => self.penalties.ridge = *strength,
                    _ => self.penalties.sparse = *strength,
                }
            }
            Constraint::Symmetric(_) | Constraint::Hermitian(_) => {}
        }
        require!(
            self.penalties.sparse == 0.0
                || !(self.spline.is_some() || self.orthogonal || self.vandermonde),
            "mode {mode} cannot be sparse and also smooth, orthogonal or vandermonde"
        );
        let shaped = self.nonneg || self.spline.is_some();
        require!(
            !self.vandermonde || !shaped,
            "mode {mode} cannot be vandermonde and also nonneg, unimodal or smooth"
        );
        require!(
            !self.orthogonal || !(shaped || self.vandermonde || self.known.columns() > 0),
            "mode {mode} cannot be orthogonal and also nonneg, unimodal, smooth, vandermonde or fixed"
        );
        Ok(())
    }
}

/// The checked constraints of a fit: a rule for each mode, or none at all.
#[derive(Clone, Default)]
pub(crate) struct Rules<T>(pub Vec<Rule<T>>);

impl<T: Field> Rules<T> {
    pub fn new(listed: Vec<(usize, Constraint)>, shape: &[usize], rank: usize) -> Result<Self> {
        if listed.is_empty() {
            return Ok(Self::default());
        }
        // For each mode, the first mode of its group, and whether it has that one's conjugate.
        let mut ties: Vec<(usize, bool)> = (0..shape.len()).map(|mode| (mode, false)).collect();
        for (mode, constraint) in &listed {
            let partner =
                if let Constraint::Symmetric(other) | Constraint::Hermitian(other) = constraint {
                    Some(*other)
                } else {
                    None
                };
            let highest = partner.unwrap_or(0).max(*mode);
            require!(
                highest < shape.len(),
                "a constraint names mode {highest}, but the data has modes 0 to {}",
                shape.len() - 1
            );
            let Some(other) = partner else { continue };
            require!(
                other != *mode && shape[other] == shape[*mode],
                "modes {mode} and {other} cannot be tied: they must be two modes of equal length"
            );
            let (first, second) = (ties[*mode].min(ties[other]), ties[*mode].max(ties[other]));
            let flipped =
                T::COMPLEX && (first.1 ^ second.1 ^ matches!(constraint, Constraint::Hermitian(_)));
            require!(
                first.0 != second.0 || !flipped,
                "modes {mode} and {other} cannot be both symmetric and hermitian"
            );
            ties.iter_mut()
                .filter(|tie| tie.0 == second.0)
                .for_each(|tie| *tie = (first.0, tie.1 ^ flipped));
        }
        let mut rules = vec![Rule::default(); shape.len()];
        for (mode, &(leader, conjugate)) in
            ties.iter().enumerate().filter(|(mode, tie)| tie.0 != *mode)
        {
            rules[leader].followers.push((mode, conjugate));
            rules[mode].leader = Some(leader);
        }
        for (mode, constraint) in &listed {
            rules[ties[*mode].0].add(constraint, ties[*mode].1, *mode, shape[*mode], rank)?;
        }
        let rules = Self(rules);
        let all_fixed = (0..shape.len()).all(|mode| rules.of(mode).known.columns() > 0);
        require!(
            !all_fixed,
            "every mode has fixed columns, so nothing could carry their weights; leave one mode free"
        );
        Ok(rules)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The rule that governs `mode`: its own, or its leader's.
    fn of(&self, mode: usize) -> &Rule<T> {
        &self.0[self.0[mode].leader.unwrap_or(mode)]
    }

    /// If each row of `mode` can be updated alone, whether it must be nonnegative.
    pub fn by_row(&self, mode: usize) -> Option<bool> {
        let is_alone = !self.determine(mode) && !self.has_penalties();
        is_alone.then(|| self.0.get(mode).is_some_and(|rule| rule.nonneg))
    }

    /// Whether the constraints hold for any number of components.
    pub fn suit_any_rank(&self) -> bool {
        self.0.iter().all(|rule| rule.known.columns() == 0 && !rule.orthogonal)
    }

    /// Sets to zero the loadings that neither data nor a constraint says anything about.
    pub fn clear_empty_slabs(&self, coverage: &[Vec<f64>], factors: &mut [Matrix<T>]) {
        for (mode, slabs) in coverage.iter().enumerate().filter(|(mode, _)| !self.determine(*mode))
        {
            (0..slabs.len())
                .filter(|&slab| slabs[slab] == 0.0)
                .for_each(|slab| factors[mode].row_mut(slab).fill(T::ZERO));
        }
    }

    /// Whether a slab without data still has loadings that the constraints determine.
    pub fn determine(&self, mode: usize) -> bool {
        self.0.get(mode).is_some_and(|own| {
            let rule = self.of(mode);
            let shaped =
                rule.unimodal || rule.spline.is_some() || rule.orthogonal || rule.vandermonde;
            shaped || rule.known.columns() > 0 || own.leader.is_some() || !own.followers.is_empty()
        })
    }
}
