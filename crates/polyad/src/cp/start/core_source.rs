//! A core as the data of a fit. It lies in cache, so its contractions are plain matrix products.

use ndarray::ArrayViewD;
use polyad_kernel::{Field, Matrix, Op, Rows, Threads};

use super::compress::Core;
use crate::Tensor;
use crate::algebra::{joined, leaf};
use crate::source::problem::Problem;
use crate::source::{
    Description, Entries, Pass, PassError, Reading, Reduction, Selection, Source, Sums,
};

/// Entries times rank from which a pass's tiles and threads are quicker.
const TILED_WORK: usize = 1 << 21;

impl<T: Field> Core<T> {
    /// The least-squares problem of this core.
    pub fn problem(&self, threads: Threads) -> Problem<'_, T> {
        Problem::core(self, self.energy(), threads)
    }

    fn tensor(&self) -> Tensor<'_> {
        let view = ArrayViewD::from_shape(self.shape.as_slice(), &self.values);
        Tensor::new(view.expect("the lengths agree"), None).expect("a core has the data's modes")
    }

    /// The node of the dimension tree that keeps the modes before `split`, or those from it on.
    fn node(&self, factors: &[Matrix<T>], split: usize, keeps_slow: bool) -> Matrix<T> {
        let (others, op) = match keeps_slow {
            true => (&factors[split..], Op::Plain),
            false => (&factors[..split], Op::Transpose),
        };
        let others = joined(others).expect("a contraction sums over a mode");
        let mut node = Matrix::zeros(self.values.len() / others.rows(), others.columns());
        let unfolding = Rows::new(&self.values, self.shape[split..].iter().product());
        T::multiply(&mut node, false, (unfolding, op), (others.all(), Op::Conjugate));
        node
    }
}

impl<T: Field> Source<T> for Core<T> {
    fn describe(&self) -> Description {
        self.tensor().description()
    }

    fn run(&self, pass: &Pass<'_, T>, threads: Threads) -> Result<Sums<T>, PassError> {
        let modes = self.shape.len();
        let (factors, keep) = match &pass.values {
            Some(Reduction::Contract { factors, keep })
                if pass.model.is_empty()
                    && self.values.len() * factors[0].columns() < TILED_WORK =>
            {
                (factors, keep)
            }
            _ => return self.tensor().run(pass, threads),
        };
        let values = match &keep[..] {
            [kept] if kept.start == 0 => vec![self.node(factors, kept.end, true)],
            [kept] if kept.end == modes => vec![self.node(factors, kept.start, false)],
            _ if keep.iter().all(|kept| kept.len() == 1) => {
                let split = modes.div_ceil(2);
                let nodes = [true, false].map(|keeps_slow| self.node(factors, split, keeps_slow));
                let of_mode = |mode: usize| match mode.checked_sub(split) {
                    None => leaf(&nodes[0], &factors[..split], mode),
                    Some(at) => leaf(&nodes[1], &factors[split..], at),
                };
                keep.iter().map(|kept| of_mode(kept.start)).collect()
            }
            _ => return self.tensor().run(pass, threads),
        };
        Ok(Sums { values, ..Sums::default() })
    }

    fn sample(&self, _: &Reading, _: &Selection) -> Result<Entries<T>, PassError> {
        Err(PassError::Source("a core has no sample".into()))
    }
}

#[test]
fn products_agree_with_the_tiled_pass() {
    use crate::random::{factors, generator};
    let (rng, shape) = (&mut generator(0, 0), vec![3, 4, 2, 5]);
    let values = factors::<crate::c64>(rng, &[120], 1).remove(0).into_vec();
    let (model, reading) = (factors(rng, &shape, 11), Reading::default());
    let core = Core { bases: Vec::new(), shape, values };
    let keeping = [0..2, 1..4, 1..2].map(|kept| Reduction::keeping(&model, kept));
    for reduction in keeping.into_iter().chain([Reduction::each_mode(&model)]) {
        let pass = Pass { values: Some(reduction), ..Pass::new(&reading, &[]) };
        let tiled = core.tensor().run(&pass, Threads::ONE).unwrap().values;
        for (mut ours, tiled) in
            core.run(&pass, Threads::ONE).unwrap().values.into_iter().zip(tiled)
        {
            ours.add_scaled(-1.0, &tiled);
            assert!(ours.dot(&ours) < 1e-24 * tiled.dot(&tiled));
        }
    }
}
