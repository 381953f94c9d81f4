//! Passes with a Tucker model, a slab at a time. As PARAFAC factors the model has a component for
//! each fibre of its core, but within one slab those that differ only in the slab's mode add up.

use polyad_kernel::{Field, Matrix, Threads};

use super::form::longest;
use crate::source::{
    Description, Entries, Pass, PassError, Reading, Selection, Source, Sums, Tensor,
};

/// Fewer components than this cost less than reading the data.
const FEW_COMPONENTS: usize = 32;
/// A slab must have this many entries for each row of the factors, which are formed anew for it.
const ENTRIES_A_ROW: usize = 4;
const MOST_TASKS: usize = 16;

/// A source whose models have these ranks. It gives the same answers, sooner.
pub(super) struct BySlabs<'a, T> {
    pub source: &'a dyn Source<T>,
    pub ranks: &'a [usize],
}

impl<T: Field> BySlabs<'_, T> {
    /// The slowest mode in memory whose slabs are worth a pass each.
    fn mode(&self, array: &Tensor<'_>) -> Option<usize> {
        let (block, longest) = (array.blocks().0, longest(self.ranks));
        let (entries, rows) =
            (block.shape().iter().product::<usize>(), block.shape().iter().sum::<usize>());
        block.memory_order().into_iter().find(|&mode| {
            mode != longest
                && self.ranks[mode] > 1
                && entries / block.shape()[mode] >= ENTRIES_A_ROW * rows
        })
    }

    /// For each component of `model`, the one to which it adds within a slab of `mode`; and for each
    /// of those, its first. Nothing unless the model has the form of [`super::Form::as_parafac`].
    fn groups(&self, model: &[Matrix<T>], mode: usize) -> Option<(Vec<usize>, Vec<usize>)> {
        let longest = longest(self.ranks);
        let others = || (0..self.ranks.len()).filter(move |&other| other != longest);
        let fibres: usize = others().map(|other| self.ranks[other]).product();
        let inner: usize =
            others().filter(|&other| other > mode).map(|other| self.ranks[other]).product();
        let period = inner * self.ranks[mode];
        let groups = Vec::from_fn(fibres, |f| f / period * inner + f % inner);
        let firsts = Vec::from_fn(fibres / self.ranks[mode], |g| g / inner * period + g % inner);
        let repeats = |other: usize| {
            let mut rows = model[other].values().chunks_exact(fibres);
            rows.all(|row| row.iter().zip(&groups).all(|(value, &g)| *value == row[firsts[g]]))
        };
        (model[0].columns() == fibres && others().filter(|&other| other != mode).all(repeats))
            .then_some((groups, firsts))
    }

    /// Factors that have the values of `model` in one slab.
    fn within(
        &self,
        model: &[Matrix<T>],
        (groups, firsts): &(Vec<usize>, Vec<usize>),
        mode: usize,
        slab: usize,
    ) -> Vec<Matrix<T>> {
        Vec::from_fn(model.len(), |other| {
            let factor = &model[other];
            if other == mode {
                return Matrix::filled(factor.rows(), firsts.len(), T::ONE);
            }
            if other != longest(self.ranks) {
                return factor.select_columns(firsts);
            }
            let mut sums = Matrix::zeros(factor.rows(), firsts.len());
            for row in 0..factor.rows() {
                let (sums, terms) =
                    (sums.row_mut(row), factor.row(row).iter().zip(model[mode].row(slab)));
                terms.zip(groups).for_each(|((&a, &b), &g)| sums[g] += a * b);
            }
            sums
        })
    }

    fn by_slabs(&self, pass: &Pass<'_, T>, threads: Threads) -> Option<Result<Sums<T>, PassError>> {
        pass.model.first().filter(|factor| factor.columns() >= FEW_COMPONENTS)?;
        let array = self.source.array()?;
        let mode = self.mode(array)?;
        let groups = self.groups(&pass.model, mode)?;
        if !pass.anchor.is_empty() {
            self.groups(&pass.anchor, mode)?;
        }
        let slabs = array.blocks().0.shape()[mode];
        let tasks = slabs.min(MOST_TASKS);
        let parts = threads.map(tasks, |task| {
            let (mut sums, mut own) = (Sums::default(), pass.clone());
            for slab in slabs * task / tasks..slabs * (task + 1) / tasks {
                own.model = self.within(&pass.model, &groups, mode, slab).into();
                own.anchor = self.within(&pass.anchor, &groups, mode, slab).into();
                sums.absorb(array.slab(mode, slab).run(&own, Threads::ONE)?, pass);
            }
            Ok(sums)
        });
        Some(parts.into_iter().try_fold(Sums::default(), |mut sums, part| {
            sums.absorb(part?, pass);
            Ok(sums)
        }))
    }
}

impl<T: Field> Source<T> for BySlabs<'_, T> {
    fn describe(&self) -> Description {
        self.source.describe()
    }

    fn run(&self, pass: &Pass<'_, T>, threads: Threads) -> Result<Sums<T>, PassError> {
        self.by_slabs(pass, threads).unwrap_or_else(|| self.source.run(pass, threads))
    }

    fn sample(&self, reading: &Reading, selection: &Selection) -> Result<Entries<T>, PassError> {
        self.source.sample(reading, selection)
    }

    fn array(&self) -> Option<&Tensor<'_>> {
        self.source.array()
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{ArrayD, ShapeBuilder};

    use super::*;
    use crate::multilinear::modal::Cube;
    use crate::source::Reduction;
    use crate::tucker::Form;
    use crate::{c64, random};

    #[test]
    fn a_pass_by_slabs_has_the_sums_of_the_whole() {
        let (rng, shape) = (&mut random::generator(0, 0), [7, 8, 9, 10]);
        for (ranks, is_fortran) in
            [([3, 4, 3, 5], false), ([5, 3, 4, 3], false), ([3, 5, 3, 4], true)]
        {
            let x = ArrayD::from_shape_fn(shape.as_slice().set_f(is_fortran), |_| {
                random::normal::<c64>(rng)
            });
            let model =
                Form::of(&Cube::new(&shape, x.iter().copied().collect::<Vec<_>>()), &ranks, rng)
                    .as_parafac();
            let (source, reading) = (&Tensor::new(&x, None).unwrap(), Reading::default());
            let probes = random::factors(rng, &shape, 1);
            let pass =
                Pass { values: Some(Reduction::each_mode(&probes)), ..Pass::new(&reading, &model) };
            let found =
                BySlabs { source, ranks: &ranks }.by_slabs(&pass, Threads::ALL).unwrap().unwrap();
            let whole = source.run(&pass, Threads::ONE).unwrap();
            assert!((found.cost / whole.cost - 1.0).abs() < 1e-12);
            for (ours, theirs) in found.values.iter().zip(&whole.values) {
                assert!((ours.dot(theirs) / theirs.dot(theirs) - 1.0).abs() < 1e-10);
            }
        }
    }
}
