//! A PARAFAC model and its canonical form.

use ndarray::{Array1, Array2, ArrayD};
use polyad_kernel::{Field, MAX_MODES, Matrix, Op};

use crate::algebra::compose;
use crate::{Result, require};

/// The model `x[i, j, …] = Σ_f weights[f] factors[0][[i, f]] factors[1][[j, f]] …`.
///
/// A fitted model is in canonical form. Its columns have unit norm and are ordered by weight. In
/// every mode but the first, a column's largest entry is real and positive.
#[derive(Clone, Debug, PartialEq)]
pub struct Model<T> {
    /// The size of each component.
    pub weights: Array1<f64>,
    /// One matrix a mode, with a column for each component.
    pub factors: Vec<Array2<T>>,
}

/// Where constraints make the canonical form differ.
pub(crate) struct Convention {
    /// The mode that takes the remaining signs or phases; with none, no sign changes.
    pub carrier: Option<usize>,
    /// For each mode, how many of the first columns keep their place and direction.
    pub known: Vec<usize>,
}

impl Default for Convention {
    fn default() -> Self {
        Self { carrier: Some(0), known: Vec::new() }
    }
}

impl<T: Field> Model<T> {
    /// A model of these factors as they are. Missing weights are all 1.
    ///
    /// ```
    /// use polyad::{Model, ndarray::array};
    ///
    /// let model = Model::new(None, vec![array![[1.0], [2.0]], array![[3.0], [4.0]]])?;
    /// assert_eq!(model.to_tensor(), array![[3.0, 4.0], [6.0, 8.0]].into_dyn());
    /// # Ok::<(), polyad::Error>(())
    /// ```
    pub fn new(weights: Option<Array1<f64>>, factors: Vec<Array2<T>>) -> Result<Self> {
        let shapes: Vec<_> = factors.iter().map(|factor| factor.dim()).collect();
        require!(
            (2..=MAX_MODES).contains(&shapes.len()),
            "a model needs 2 to {MAX_MODES} factors, not {}",
            shapes.len()
        );
        let rank = shapes[0].1;
        require!(
            rank > 0 && shapes.iter().all(|&(rows, columns)| rows > 0 && columns == rank),
            "the factors have shapes {shapes:?}; none may be empty, and all need the same number of columns"
        );
        let weights = weights.unwrap_or_else(|| Array1::ones(rank));
        require!(
            weights.len() == rank,
            "there are {} weights for {rank} components",
            weights.len()
        );
        require!(
            weights.iter().all(|weight| weight.is_finite())
                && factors.iter().flatten().all(|value| value.finite()),
            "the model has an entry that is NaN or infinite"
        );
        Ok(Self { weights, factors })
    }

    /// The canonical form of `unit` times the model of `factors`.
    pub fn canonical(factors: Vec<Matrix<T>>, unit: f64) -> Self {
        Self::conventional(factors, unit, &Convention::default())
    }

    pub(crate) fn conventional(
        mut factors: Vec<Matrix<T>>,
        unit: f64,
        convention: &Convention,
    ) -> Self {
        let rank = factors[0].columns();
        let mut weights = vec![1.0; rank];
        for factor in &mut factors {
            let norms = factor.normalize_columns();
            // A column whose squares underflow counts as zero.
            factor.scale_columns(
                &norms.iter().map(|&norm| T::real(f64::from(norm > 0.0))).collect::<Vec<_>>(),
            );
            weights.iter_mut().zip(norms).for_each(|(weight, norm)| *weight *= norm);
        }
        for (mode, carrier) in (0..factors.len())
            .filter_map(|mode| Some((mode, convention.carrier.filter(|&carrier| carrier != mode)?)))
        {
            let (factor, mut phases) = (&mut factors[mode], vec![T::ONE; rank]);
            for (f, phase) in
                phases.iter_mut().enumerate().skip(convention.known.get(mode).copied().unwrap_or(0))
            {
                let row = largest_row(factor, f);
                let peak = factor[(row, f)];
                if peak != T::ZERO {
                    *phase = peak.scale(1.0 / peak.abs());
                    (0..factor.rows()).for_each(|row| factor[(row, f)] *= phase.conj());
                    factor[(row, f)] = T::real(peak.abs());
                }
            }
            factors[carrier].scale_columns(&phases);
        }
        // A column of zeros has no direction, so it gets a flat one and weight 0.
        for factor in &mut factors {
            for f in (0..rank).filter(|&f| weights[f] == 0.0) {
                if factor.column(f).all(|value| value == T::ZERO) {
                    let flat = T::real((factor.rows() as f64).sqrt().recip());
                    (0..factor.rows()).for_each(|row| factor[(row, f)] = flat);
                }
            }
        }
        let mut order: Vec<usize> = (0..rank).collect();
        order[convention.known.iter().copied().max().unwrap_or(0)..]
            .sort_by(|&f, &g| weights[g].total_cmp(&weights[f]));
        Self {
            weights: order.iter().map(|&f| weights[f] * unit).collect(),
            factors: factors.iter().map(|factor| factor.select_columns(&order).into()).collect(),
        }
    }

    /// The number of components.
    pub fn rank(&self) -> usize {
        self.weights.len()
    }

    /// The length of each mode.
    pub fn shape(&self) -> Vec<usize> {
        self.factors.iter().map(|factor| factor.nrows()).collect()
    }

    /// The factors, without the weights.
    pub fn matrices(&self) -> Vec<Matrix<T>> {
        self.factors.iter().map(|factor| factor.view().into()).collect()
    }

    /// The factors, with the weights in the first.
    pub fn scaled_factors(&self) -> Vec<Matrix<T>> {
        let mut factors = self.matrices();
        factors[0]
            .scale_columns(&self.weights.iter().map(|&weight| T::real(weight)).collect::<Vec<_>>());
        factors
    }

    /// The model's value at one index.
    ///
    /// # Panics
    /// If the index lies outside the shape.
    pub fn at(&self, index: &[usize]) -> T {
        assert_eq!(index.len(), self.factors.len());
        let term = |(f, &weight): (usize, &f64)| {
            let loadings = self.factors.iter().zip(index).map(|(factor, &at)| factor[[at, f]]);
            loadings.fold(T::real(weight), |product, loading| product * loading)
        };
        self.weights.iter().enumerate().map(term).sum()
    }

    /// The model's value at each row of `coords`.
    pub fn at_rows(&self, coords: ndarray::ArrayView2<'_, i64>) -> Result<Array1<T>> {
        let (shape, mut index) = (self.shape(), Vec::new());
        let value = |(row, given): (usize, ndarray::ArrayView1<'_, i64>)| {
            index.clear();
            index.extend(given.iter().map(|&at| usize::try_from(at).unwrap_or(usize::MAX)));
            require!(
                index.len() == shape.len() && index.iter().zip(&shape).all(|(at, size)| at < size),
                "row {row} (from 0) has the coordinates {given}, outside the shape {}",
                crate::text::shape(&shape)
            );
            Ok(self.at(&index))
        };
        coords.rows().into_iter().enumerate().map(value).collect()
    }

    /// For each component, the `count` slabs of `mode` with the largest loadings in size, largest
    /// first.
    ///
    /// ```
    /// use polyad::{Model, ndarray::array};
    ///
    /// let model = Model::new(None, vec![array![[1.0], [-5.0], [2.0]], array![[3.0]]])?;
    /// assert_eq!(model.top(0, 2)?, [[1, 2]]);
    /// # Ok::<(), polyad::Error>(())
    /// ```
    pub fn top(&self, mode: usize, count: usize) -> Result<Vec<Vec<usize>>> {
        let modes = self.factors.len();
        require!(mode < modes, "mode is {mode}, but the model has modes 0 to {}", modes - 1);
        let leaders = |column: ndarray::ArrayView1<'_, T>| {
            let mut slabs: Vec<_> = column.iter().map(|value| value.abs()).zip(0..).collect();
            let order =
                |a: &(f64, usize), b: &(f64, usize)| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1));
            if count < slabs.len() {
                slabs.select_nth_unstable_by(count, order);
                slabs.truncate(count);
            }
            slabs.sort_unstable_by(order);
            slabs.iter().map(|slab| slab.1).collect()
        };
        Ok(self.factors[mode].columns().into_iter().map(leaders).collect())
    }

    /// The full tensor.
    pub fn to_tensor(&self) -> ArrayD<T> {
        ArrayD::from_shape_vec(self.shape(), compose(&self.scaled_factors()))
            .expect("the lengths agree")
    }
}

/// The first row whose entry in a column is the largest.
fn largest_row<T: Field>(factor: &Matrix<T>, column: usize) -> usize {
    let larger = |best: (usize, f64), (row, value): (usize, T)| {
        if value.abs2() > best.1 { (row, value.abs2()) } else { best }
    };
    factor.column(column).enumerate().fold((0, 0.0), larger).0
}

/// Rotates a model of a matrix, which is not unique, into its singular value decomposition.
pub(crate) fn rotate_to_svd<T: Field>(factors: &mut [Matrix<T>]) {
    let [left, right] = factors else { return };
    let (left_basis, right_basis) = (T::orthonormal(left), T::orthonormal(right));
    let small = left_basis.adjoint_times(left).product(
        Op::Plain,
        &right_basis.adjoint_times(right),
        Op::Transpose,
    );
    let Some((mut u, values, v)) = T::svd(&small) else { return };
    u.scale_columns(&values.iter().map(|&value| T::real(value)).collect::<Vec<_>>());
    let spare = left.columns() - values.len();
    *left = left_basis.times(&u).beside(&Matrix::zeros(left.rows(), spare));
    *right = right_basis
        .product(Op::Plain, &v, Op::Conjugate)
        .beside(&Matrix::zeros(right.rows(), spare));
}
