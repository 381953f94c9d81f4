//! Cramér-Rao bounds, and the standard errors of a fit.
//!
//! For independent noise the bound is `(JᴴJ)⁻¹` over the law's Fisher information. `J` is never
//! formed. A change of a factor outside its own span is coupled to nothing, and has covariance
//! `Γₙ⁻¹` in each row; what remains is a matrix of at most `modes × rank²` unknowns.

use ndarray::{Array1, Array2};
use polyad_kernel::{Field, Matrix};

use crate::algebra::{gram_product, grams, sum_of_squares};
use crate::noise::Law;
use crate::{Fit, Model, Result, require};

/// The most unknowns of the coupled part: rank 44 with three modes.
const MOST_UNKNOWNS: usize = 6000;
/// An eigenvalue of the information below this, for unit columns, counts as zero.
const SINGULAR: f64 = 1e-12;

/// The least variances that an unbiased estimator can have.
///
/// The order of the components is taken as known. Their scale is pinned by keeping each column's
/// norm and phase in all modes but one, so that its error is orthogonal to it; the remaining mode
/// carries the weights and their error.
#[derive(Clone, Debug, PartialEq)]
pub struct Bound {
    /// The bound on `E ‖estimate − truth‖²`, summed over the whole tensor.
    pub tensor_mse: f64,
    /// The bound on `E |error|²` of each entry of each factor. It is infinite if the model is not
    /// locally identifiable.
    pub factor_variances: Vec<Array2<f64>>,
}

/// The standard errors of a fit.
#[derive(Clone, Debug, PartialEq)]
pub struct StandardErrors {
    /// Of each weight.
    pub weights: Array1<f64>,
    /// Of each loading. For complex data it is the root of `E |error|²`, up to the column's phase.
    pub factors: Vec<Array2<f64>>,
}

/// `(JᴴJ)⁻¹` of a model with unit columns and weights, in the parts that callers need.
struct Inverse {
    /// The rank of `J`.
    parameters: usize,
    /// For each mode, the variance of each entry of a change orthogonal to its column.
    across: Vec<Array2<f64>>,
    /// For each component, the variance of its weight.
    along: Vec<f64>,
    /// For each mode, the variance of each entry if that mode carries the weight.
    carrying: Vec<Array2<f64>>,
    /// For each mode and component, the variance of an entry if the other factors are known.
    alone: Vec<Vec<f64>>,
}

/// `JᴴJ` for factors in their own bases, plus a penalty on moving scale out of the first mode.
fn information<T: Field>(factors: &[Matrix<T>], starts: &[usize]) -> Matrix<T> {
    let (rank, grams) = (factors[0].columns(), grams(factors));
    let mut matrix = Matrix::zeros(starts[factors.len()], starts[factors.len()]);
    for (n, left) in factors.iter().enumerate() {
        for (m, right) in factors.iter().enumerate() {
            let others = gram_product(&grams, &[n, m]);
            for (i, f) in (0..left.rows()).flat_map(|i| (0..rank).map(move |f| (i, f))) {
                let row = &mut matrix.row_mut(starts[n] + i * rank + f)[starts[m]..starts[m + 1]];
                for (at, entry) in row.iter_mut().enumerate() {
                    let (j, g) = (at / rank, at % rank);
                    let outer = left[(i, g)] * right[(j, f)].conj();
                    *entry = if n != m {
                        outer * others[(g, f)]
                    } else {
                        others[(g, f)].scale(f64::from(i == j))
                            + outer.scale(f64::from(n > 0 && f == g))
                    };
                }
            }
        }
    }
    matrix
}

fn rank_of<T: Field>(matrix: &Matrix<T>) -> usize {
    T::hermitian_eigen(matrix)
        .map_or(0, |(values, _)| values.iter().filter(|&&value| value > SINGULAR).count())
}

impl Inverse {
    fn new<T: Field>(factors: &[Matrix<T>]) -> Result<Self> {
        polyad_kernel::compiled!(Inverse::of as fn(&[Matrix<T>]) -> Result<Inverse>)(factors)
    }

    fn of<T: Field>(factors: &[Matrix<T>]) -> Result<Self> {
        let (modes, rank) = (factors.len(), factors[0].columns());
        let bases: Vec<_> = factors.iter().map(T::orthonormal).collect();
        let small: Vec<_> =
            bases.iter().zip(factors).map(|(basis, factor)| basis.adjoint_times(factor)).collect();
        let mut starts = vec![0];
        small
            .iter()
            .for_each(|factor| starts.push(starts[starts.len() - 1] + factor.values().len()));
        let unknowns = starts[modes];
        require!(
            unknowns <= MOST_UNKNOWNS,
            "a bound at rank {rank} couples {unknowns} unknowns; the limit is {MOST_UNKNOWNS}"
        );
        let (matrix, grams) = (information(&small, &starts), grams(&small));
        let blocks: Vec<_> = (0..modes).map(|mode| gram_product(&grams, &[mode])).collect();
        let alone: Vec<Vec<f64>> =
            blocks.iter().map(|block| block.semidefinite_inverse().diagonal().collect()).collect();
        let outside = |(factor, small): (&Matrix<T>, &Matrix<T>)| factor.rows() - small.rows();
        let outside = factors
            .iter()
            .zip(&small)
            .map(outside)
            .zip(&blocks)
            .map(|(rows, block)| rows * rank_of(block))
            .sum::<usize>();
        let regular =
            |inverse: &Matrix<T>| inverse.diagonal().all(|variance| variance < 0.01 / SINGULAR);
        let Some(inverse) = T::solve_definite(&matrix, &Matrix::identity(unknowns)).filter(regular)
        else {
            let endless: Vec<_> = factors
                .iter()
                .map(|factor| Array2::from_elem((factor.rows(), rank), f64::INFINITY))
                .collect();
            let parameters = outside + rank_of(&matrix) - (modes - 1) * rank;
            return Ok(Self {
                parameters,
                across: endless.clone(),
                along: vec![f64::INFINITY; rank],
                carrying: endless,
                alone,
            });
        };

        let zeros: Vec<_> =
            factors.iter().map(|factor| Array2::zeros((factor.rows(), rank))).collect();
        let (mut across, mut carrying, mut along) = (zeros.clone(), zeros, vec![0.0; rank]);
        for f in 0..rank {
            // The component's own unknowns, and its change of weight as a function of them.
            let own = Matrix::from_fn(unknowns / rank, unknowns / rank, |i, j| {
                inverse[(i * rank + f, j * rank + f)]
            });
            let growth: Vec<T> =
                small.iter().flat_map(|factor| factor.column(f)).map(T::conj).collect();
            let variances = |functions: Matrix<T>| {
                let spread = functions.times(&own);
                (0..functions.rows()).map(move |row| {
                    spread
                        .row(row)
                        .iter()
                        .zip(functions.row(row))
                        .map(|(&a, b)| (a * b.conj()).re())
                        .sum::<f64>()
                })
            };
            along[f] = variances(Matrix::from_vec(1, growth.len(), growth.clone())).sum();
            for (mode, basis) in bases.iter().enumerate() {
                let mine = starts[mode] / rank..starts[mode + 1] / rank;
                for (out, carries) in [(&mut across, false), (&mut carrying, true)] {
                    let functions = Matrix::from_fn(basis.rows(), growth.len(), |i, j| {
                        let direct =
                            if mine.contains(&j) { basis[(i, j - mine.start)] } else { T::ZERO };
                        direct
                            + (factors[mode][(i, f)] * growth[j])
                                .scale(f64::from(carries) - f64::from(mine.contains(&j)))
                    });
                    for (i, inside) in variances(functions).enumerate() {
                        let free = 1.0 - sum_of_squares(basis.row(i));
                        out[mode][(i, f)] = (inside + free * alone[mode][f]).max(0.0);
                    }
                }
            }
        }
        Ok(Self {
            parameters: outside + unknowns - (modes - 1) * rank,
            across,
            along,
            carrying,
            alone,
        })
    }
}

/// Scales the columns to unit norm. Returns their norms in each mode, and the weights.
fn normalised<T: Field>(factors: &mut [Matrix<T>]) -> Result<(Vec<Vec<f64>>, Vec<f64>)> {
    let norms: Vec<_> = factors.iter_mut().map(Matrix::normalize_columns).collect();
    let weights: Vec<f64> =
        (0..factors[0].columns()).map(|f| norms.iter().map(|norms| norms[f]).product()).collect();
    let zero = weights.iter().position(|weight| !weight.is_normal());
    require!(
        zero.is_none(),
        "component {} is zero or too large for 64-bit numbers, so it has no bound",
        zero.unwrap_or(0)
    );
    Ok((norms, weights))
}

fn times_columns(variances: &Array2<f64>, factor: impl Fn(usize) -> f64) -> Array2<f64> {
    Array2::from_shape_fn(variances.dim(), |(row, f)| variances[(row, f)] * factor(f))
}

fn bound<T: Field>(model: &Model<T>, law: &Law, carrier: usize, limit: bool) -> Result<Bound> {
    let law = if T::COMPLEX { *law } else { law.isotropic(false)? };
    let variance = T::PARTS as f64 / law.fisher_information()?;
    let mut factors = model.matrices();
    factors[carrier]
        .scale_columns(&model.weights.iter().map(|&weight| T::real(weight)).collect::<Vec<_>>());
    let (norms, weights) = normalised(&mut factors)?;
    let inverse = Inverse::new(&factors)?;
    let length = factors[carrier].rows();
    let of_mode = |mode: usize| {
        let unit = |f: usize| variance * (norms[mode][f] / weights[f]).powi(2);
        match (mode == carrier, limit) {
            (true, true) => Array2::from_shape_fn((length, model.rank()), |(_, f)| {
                inverse.alone[mode][f] * unit(f)
            }),
            (true, false) => times_columns(&inverse.carrying[mode], unit),
            (false, _) => times_columns(&inverse.across[mode], |f| {
                unit(f) * if limit { length as f64 } else { 1.0 }
            }),
        }
    };
    let parameters = if limit { model.rank() } else { inverse.parameters };
    Ok(Bound {
        tensor_mse: variance * parameters as f64,
        factor_variances: (0..factors.len()).map(of_mode).collect(),
    })
}

/// The Cramér-Rao bound of `model` under independent noise of `law`. The first mode carries the
/// weights.
///
/// ```
/// use polyad::{Model, ndarray::array};
///
/// let model = Model::new(None, vec![array![[1.0], [2.0]], array![[3.0], [4.0]], array![[1.0], [1.0]]])?;
/// // Four free parameters, and Cauchy noise has information ½.
/// assert_eq!(polyad::crb(&model, &"cauchy".parse()?)?.tensor_mse, 8.0);
/// # Ok::<(), polyad::Error>(())
/// ```
pub fn crb<T: Field>(model: &Model<T>, law: &Law) -> Result<Bound> {
    bound(model, law, 0, false)
}

/// The limit of the bound as `mode` grows by rows like its present ones. That mode carries the
/// weights. The other modes' variances fall as one over its length and are given times that
/// length; `tensor_mse` is for each of its slabs.
pub fn crb_limit<T: Field>(model: &Model<T>, law: &Law, mode: usize) -> Result<Bound> {
    require!(
        mode < model.factors.len(),
        "mode is {mode}, but the model has modes 0 to {}",
        model.factors.len() - 1
    );
    bound(model, law, mode, true)
}

impl<T: Field> Fit<T> {
    /// Large-sample standard errors, for independent noise of the kind that the fit found. Missing
    /// entries and weights count through each slab's mean weight. Under misfit they are of the
    /// sandwich form.
    pub fn standard_errors(&self) -> Result<StandardErrors> {
        require!(
            self.summary.sparse.as_ref().is_none_or(|list| {
                list.unlisted == crate::Unlisted::Zero && list.deviance.is_none()
            }),
            "standard errors under Poisson noise or with missing cells need the weight of every cell; fit the full array"
        );
        let (mut factors, summary, rank) =
            (self.model.matrices(), &self.summary, self.model.rank());
        // A slab's weight over the mean, and the mean weight of an entry.
        let (mut shares, mut overall) = (Vec::new(), 1.0);
        for (mode, factor) in factors.iter_mut().enumerate() {
            let given =
                summary.slab_weights.get(mode).cloned().unwrap_or_else(|| vec![1.0; factor.rows()]);
            let mean = given.iter().sum::<f64>() / given.len() as f64;
            let level = |slab: usize| {
                summary.noise.levels.get(mode).and_then(|levels| levels.get(slab)).unwrap_or(&1.0)
            };
            let weights: Vec<f64> = given
                .iter()
                .enumerate()
                .map(|(slab, weight)| weight / mean / level(slab).powi(2))
                .collect();
            factor.scale_rows(&weights.iter().map(|weight| weight.sqrt()).collect::<Vec<_>>());
            shares.push(weights);
            overall = mean;
        }
        let (norms, sizes) = normalised(&mut factors)?;
        let (inverse, deviation) = (Inverse::new(&factors)?, summary.noise.effective_scale);
        // The variance that a loading meets, over `deviation²`.
        let noise = |mode: usize, row: usize, f: usize| match summary.loading_noise.get(mode) {
            Some(noise) => noise[row * rank + f],
            None => (norms[mode][f] / sizes[f]).powi(2) / overall / shares[mode][row],
        };
        // No error is known where a variance is infinite, even without noise.
        let error = |variance: f64, size: f64| {
            if variance.is_finite() && size > 0.0 {
                variance.sqrt() * (deviation / size)
            } else {
                f64::INFINITY
            }
        };
        let of_mode = |(mode, variances): (usize, &Array2<f64>)| {
            Array2::from_shape_fn(variances.dim(), |(row, f)| {
                error(
                    T::PARTS as f64 * variances[(row, f)] * noise(mode, row, f),
                    self.model.weights[f],
                )
            })
        };
        // A weight moves with the loadings of every mode, but their common scale counts once.
        let of_weight = |f: usize| {
            let (mut total, mut common) = (0.0, f64::MAX);
            for (mode, factor) in self.model.factors.iter().enumerate() {
                let rows = || {
                    (0..factor.nrows())
                        .map(|row| (factor[(row, f)].abs2(), noise(mode, row, f)))
                        .filter(|(_, noise)| *noise < f64::MAX)
                };
                total += rows().map(|(share, noise)| share * noise).sum::<f64>();
                common =
                    common.min(rows().map(|(share, noise)| share / noise).sum::<f64>().recip());
            }
            error(inverse.along[f] * (total - (factors.len() - 1) as f64 * common), 1.0)
        };
        Ok(StandardErrors {
            weights: (0..rank).map(of_weight).collect(),
            factors: inverse.across.iter().enumerate().map(of_mode).collect(),
        })
    }
}
