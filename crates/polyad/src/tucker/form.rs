//! A Tucker model while it is fitted, and its least-squares sweep over a dense tensor: a sequentially
//! truncated HOSVD (Vannieuwenhoven et al., 2012) and orthogonal iteration (Kroonenberg et al., 1989).

use ndarray::ArrayViewD;
use polyad_kernel::{Field, Matrix, Op, unravel};

use crate::multilinear::modal::Cube;
use crate::random::Generator;

/// Rounds of subspace iteration for a first basis.
const ROUNDS: usize = 2;
/// The most sweeps over the tensor that the first mode leaves, for each over the data. Together they
/// read no more than a quarter as much.
const MOST_REPEATS: usize = 3;
/// At low ranks the order of truncation can lead to a saddle. A core of at most this many entries is
/// cheap enough to try the opposite order too.
const SMALL_CORE: usize = 8192;

/// The rank of a first sweep. Its spare columns hold those that are nearly as good as the last wanted
/// one, which orthogonal iteration is slow to tell apart.
fn widened(rank: usize, size: usize) -> usize {
    size.min(rank + 4 + rank / 12)
}

/// A core, and orthonormal columns for each mode.
#[derive(Clone)]
pub(super) struct Form<T: Field> {
    pub core: Cube<'static, T>,
    pub bases: Vec<Matrix<T>>,
}

/// The modes, from the one that shrinks a tensor most.
fn shrinking(shape: &[usize], ranks: &[usize]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..shape.len()).collect();
    order.sort_by(|&a, &b| (ranks[a] * shape[b]).cmp(&(ranks[b] * shape[a])));
    order
}

/// The mode of a core whose fibres become PARAFAC components.
pub(super) fn longest(ranks: &[usize]) -> usize {
    (0..ranks.len()).max_by_key(|&mode| ranks[mode]).unwrap_or(0)
}

/// Improves the bases of the modes in `order`, the last first, and returns the core. Each level
/// reads its tensor twice, and hands a smaller one down. A basis without rows is found on the way.
fn sweep<T: Field>(
    data: &Cube<'_, T>,
    (order, ranks): (&[usize], &[usize]),
    bases: &mut [Matrix<T>],
    rng: &mut Generator,
) -> Cube<'static, T> {
    let Some((&mode, rest)) = order.split_first() else {
        return data.derived(&data.shape, data.values.to_vec());
    };
    let is_new = bases[mode].rows() == 0;
    if is_new {
        bases[mode] = data.leading(mode, ranks[mode], ROUNDS, rng);
    }
    let smaller = data.times(mode, &bases[mode], Op::Adjoint);
    let repeats = if order.len() == ranks.len() && !is_new {
        data.shape[mode] / (4 * ranks[mode])
    } else {
        1
    };
    for _ in 1..repeats.min(MOST_REPEATS) {
        sweep(&smaller, (rest, ranks), bases, rng);
    }
    let core = sweep(&smaller, (rest, ranks), bases, rng);
    drop(smaller);
    // With orthonormal slabs in the core, the regression on them is one product.
    let slabs = core.refolded(mode, &T::orthonormal(&core.unfolded(mode).transpose()).transpose());
    let lifted = slabs.clone().times_each(rest.iter().rev().copied(), bases, Op::Plain);
    let loadings = data.cross(mode, &lifted);
    bases[mode] = T::orthonormal(&loadings.beside(&bases[mode]).first_columns(ranks[mode]));
    slabs.times(mode, &bases[mode].adjoint_times(&loadings), Op::Plain)
}

impl<T: Field> Form<T> {
    /// The first model of `data`: that of the core of a wider one.
    pub fn of(data: &Cube<'_, T>, ranks: &[usize], rng: &mut Generator) -> Self {
        let unknown = vec![Matrix::zeros(0, 0); ranks.len()];
        let wider: Vec<usize> =
            ranks.iter().zip(&data.shape).map(|(&rank, &size)| widened(rank, size)).collect();
        let wide = Self::swept(data, &wider, unknown.clone(), rng);
        let (mut order, mut narrow) = (shrinking(&wide.core.shape, ranks), |order: &[usize]| {
            let mut bases = unknown.clone();
            sweep(&wide.core, (order, ranks), &mut bases, rng);
            Self::swept(&wide.core, ranks, bases, rng)
        });
        let first = narrow(&order);
        order.reverse();
        let rival = (wide.core.values.len() <= SMALL_CORE).then(|| narrow(&order));
        let best = rival.filter(|rival| rival.core.energy() > first.core.energy()).unwrap_or(first);
        best.lifted(&wide.bases)
    }

    /// The model of `data` after one sweep from `bases`.
    pub fn swept(
        data: &Cube<'_, T>,
        ranks: &[usize],
        mut bases: Vec<Matrix<T>>,
        rng: &mut Generator,
    ) -> Self {
        let core = sweep(data, (&shrinking(&data.shape, ranks), ranks), &mut bases, rng);
        Self { core, bases }
    }

    /// The full tensor.
    pub fn compose(&self) -> Vec<T> {
        let shape: Vec<usize> = self.bases.iter().map(Matrix::rows).collect();
        let order = shrinking(&shape, &self.core.shape).into_iter().rev();
        self.core.clone().times_each(order, &self.bases, Op::Plain).values.into_owned()
    }

    /// Two factors of the unfolding whose columns are the last mode.
    pub fn unfolded(&self) -> Vec<Matrix<T>> {
        let (last, others) = self.bases.split_last().expect("a model has modes");
        let shape: Vec<usize> = others.iter().map(Matrix::rows).collect();
        let order = shrinking(&shape, &self.core.shape).into_iter().rev();
        let left = self.core.clone().times_each(order, others, Op::Plain).values.into_owned();
        vec![Matrix::from_vec(shape.iter().product(), last.columns(), left), last.clone()]
    }

    /// The model in the coordinates of other orthonormal `bases`.
    pub fn lowered(&self, bases: &[Matrix<T>]) -> Self {
        let lower = |(new, own): (&Matrix<T>, _)| new.adjoint_times(own);
        Self { core: self.core.clone(), bases: bases.iter().zip(&self.bases).map(lower).collect() }
    }

    /// The inverse of [`Form::lowered`].
    pub fn lifted(self, bases: &[Matrix<T>]) -> Self {
        let lift = |(outer, own): (&Matrix<T>, _)| outer.times(own);
        Self { bases: bases.iter().zip(&self.bases).map(lift).collect(), core: self.core }
    }

    /// The model whose mode `order[m]` is mode `m` of this one.
    pub fn unpermuted(self, order: &[usize]) -> Self {
        let mut places: Vec<usize> = (0..order.len()).collect();
        places.sort_by_key(|&place| order[place]);
        let core = ArrayViewD::from_shape(&*self.core.shape, &self.core.values)
            .expect("the lengths agree")
            .permuted_axes(&*places);
        Self {
            core: Cube::new(core.shape(), core.iter().copied().collect::<Vec<_>>()),
            bases: places.iter().map(|&place| self.bases[place].clone()).collect(),
        }
    }

    /// PARAFAC factors of the core, with a component for each fibre of its longest mode.
    pub fn core_factors(&self) -> Vec<Matrix<T>> {
        let mut shape = self.core.shape.clone();
        let longest = longest(&shape);
        let fibres = self.core.unfolded(longest);
        let mut factors: Vec<_> =
            shape.iter().map(|&size| Matrix::zeros(size, fibres.columns())).collect();
        shape[longest] = 1;
        let mut index = vec![0; shape.len()];
        for fibre in 0..fibres.columns() {
            unravel(fibre as u64, &shape, &mut index);
            factors.iter_mut().zip(&index).for_each(|(factor, &row)| factor[(row, fibre)] = T::ONE);
        }
        factors[longest] = fibres;
        factors
    }

    /// PARAFAC factors with the same values.
    pub fn as_parafac(&self) -> Vec<Matrix<T>> {
        self.bases
            .iter()
            .zip(self.core_factors())
            .map(|(basis, small)| basis.times(&small))
            .collect()
    }

    /// Rotates the core until its slabs are orthogonal and ordered by size in every mode. The largest
    /// entry of each column becomes real and positive.
    pub fn canonical(mut self) -> Self {
        for mode in 0..self.bases.len() {
            let Some((_, mut turn)) = T::hermitian_eigen(&self.core.cross(mode, &self.core)) else {
                continue;
            };
            let turned = self.bases[mode].times(&turn);
            let phase = |column: usize| {
                let peak = turned.column(column).max_by(|a, b| a.abs2().total_cmp(&b.abs2()));
                peak.map_or(T::ONE, |peak| peak.conj().scale(1.0 / peak.abs()))
            };
            turn.scale_columns(&(0..turn.columns()).map(phase).collect::<Vec<_>>());
            self.bases[mode] = self.bases[mode].times(&turn);
            self.core = self.core.times(mode, &turn, Op::Adjoint);
        }
        self
    }

    /// A canonical model without the last slabs of its core, as many as have at most `spare` energy
    /// together. Those go first that have the least for their parameters.
    pub fn truncated(mut self, mut spare: f64) -> Self {
        loop {
            let last = |mode: usize| {
                let (size, slabs) = (self.core.shape[mode], self.core.unfolded(mode));
                let energy = crate::algebra::sum_of_squares(slabs.row(size - 1));
                let worth = energy / (slabs.columns() + self.bases[mode].rows()) as f64;
                (size > 1 && energy <= spare).then_some((worth, energy, mode))
            };
            let least = (0..self.bases.len()).filter_map(last).min_by(|a, b| a.0.total_cmp(&b.0));
            let Some((_, energy, mode)) = least else { return self };
            let (kept, slabs) = (self.core.shape[mode] - 1, self.core.unfolded(mode));
            let values = slabs.values()[..kept * slabs.columns()].to_vec();
            self.core = self.core.refolded(mode, &Matrix::from_vec(kept, slabs.columns(), values));
            self.bases[mode] = self.bases[mode].first_columns(kept);
            spare -= energy;
        }
    }
}
