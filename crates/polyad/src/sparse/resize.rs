//! Starts, and changes of rank. A local minimum spends two components on one pattern and none on
//! another, so a model gains spare components, settles, and sheds those that it misses least.

use polyad_kernel::Matrix;
use polyad_kernel::sparse::Loadings;
use rand::RngExt;

use super::descent::Problem;
use super::factors::{Factors, moments};
use crate::Result;
use crate::algebra::gram_product;
use crate::random::Generator;

impl Problem<'_> {
    /// A random loading under 1. Uneven ones part sooner, and counts lie near the positive ones.
    fn draw(&self, rng: &mut Generator) -> f64 {
        let even: f64 = rng.random();
        if self.is_poisson() { 0.01 + even * even } else { even - 0.2 }
    }

    /// `factors` under the constraints.
    pub fn admit(&self, loadings: Vec<Loadings>) -> Result<Factors> {
        let mut factors = Factors::new(loadings, !self.is_poisson(), self.data.threads);
        if (0..factors.modes()).any(|mode| self.rules.by_row(mode).is_none()) {
            factors.edit(self.data.threads, |matrices| self.rules.conform(matrices))?;
        }
        Ok(factors)
    }

    /// Random factors, whose model has about the size of the data.
    pub fn random(&self, rank: usize, rng: &mut Generator) -> Result<Factors> {
        let census = &self.data.census;
        let typical = if self.is_poisson() {
            census.total / census.observed()
        } else {
            (census.energy / census.observed()).sqrt()
        };
        let size = 2.0 * (typical / rank as f64).powf(1.0 / census.shape.len() as f64);
        let factor = |&rows: &usize| {
            Loadings::from_rows(rows, rank, |_, row| row.fill_with(|| size * self.draw(rng)))
        };
        self.admit(census.shape.iter().map(factor).collect())
    }

    /// `factors` and further components, up to `rank`. Under least squares they are faint and
    /// random, and so find the residuals. Under Poisson each is a random half of an old one.
    pub fn widened(&self, factors: &Factors, rank: usize, rng: &mut Generator) -> Factors {
        /// The size of a new component's loadings beside the others'.
        const FAINT: f64 = 1e-3;
        let old = factors.rank();
        // Heavy components are the likeliest to hold two patterns, unless they were just split.
        let mut masses = factors.masses(&[]);
        let parents = Vec::from_fn(rank - old, |_| {
            let keys: Vec<_> = masses.iter().map(|mass| -rng.random::<f64>().ln() / mass).collect();
            let parent = (0..old).min_by(|&f, &g| keys[f].total_cmp(&keys[g])).unwrap_or(0);
            masses[parent] *= 0.1;
            parent
        });
        let mut wide = Factors {
            loadings: Vec::new(),
            sums: factors.sums.clone(),
            grams: factors.grams.clone(),
        };
        for (mode, factor) in factors.loadings.iter().enumerate() {
            let squares = factors.grams.get(mode).map_or(0.0, |gram| gram.diagonal().sum());
            let typical = (squares / (factor.len() * old) as f64).sqrt();
            let size = if mode == 0 { FAINT * typical } else { typical };
            let mut widened = Loadings::from_rows(factor.len(), rank, |at, row| {
                row[..old].copy_from_slice(factor.row(at));
                for (f, &parent) in (old..).zip(&parents) {
                    row[f] = if self.is_poisson() {
                        let share = 0.1 + 0.8 * rng.random::<f64>();
                        let (whole, scale) = (row[parent], if mode == 0 { 1.0 } else { 2.0 });
                        row[parent] = scale * whole * (1.0 - share);
                        scale * whole * share
                    } else {
                        size * self.draw(rng)
                    };
                }
            });
            if let Some(leader) = self.rules.0.get(mode).and_then(|rule| rule.leader) {
                widened = wide.loadings[leader].clone();
            }
            wide.loadings.push(widened);
            wide.refresh(mode, self.data.threads);
        }
        wide
    }

    /// Brings `factors` down to `rank`, one component at a time.
    pub fn narrow(&self, factors: &mut Factors, rank: usize) {
        let threads = self.data.threads;
        let groups =
            if self.is_poisson() { self.merged(factors, rank) } else { kept(factors, rank) };
        let masses = factors.masses(&[]);
        for mode in 0..factors.modes() {
            // A merged column is the mean of its members by mass, and the modes share that mass.
            let share = |group: &Vec<usize>, f: usize| {
                let whole: f64 = group.iter().map(|&g| masses[g]).sum();
                let size = whole.powf(1.0 / factors.modes() as f64);
                let share = size * masses[f] / whole / factors.sums[mode][f];
                if !self.is_poisson() {
                    1.0
                } else if share.is_finite() {
                    share
                } else {
                    0.0
                }
            };
            let terms = groups.iter().enumerate().flat_map(|(to, group)| {
                group.iter().map(move |&from| (to, from, share(group, from)))
            });
            let (terms, factor) = (terms.collect::<Vec<_>>(), &factors.loadings[mode]);
            let narrow = Loadings::from_rows(factor.len(), rank, |at, row| {
                let wide = factor.row(at);
                terms.iter().for_each(|&(to, from, share)| row[to] += share * wide[from]);
            });
            factors.set(mode, narrow, threads);
        }
    }

    /// Groups of like components, by Ward's criterion on the Hellinger distances of their columns.
    fn merged(&self, factors: &Factors, rank: usize) -> Vec<Vec<usize>> {
        let (wide, mut masses) = (factors.rank(), factors.masses(&[]));
        let mut distances = Matrix::filled(wide, wide, factors.modes() as f64);
        for (factor, sums) in factors.loadings.iter().zip(&factors.sums) {
            let roots = Loadings::from_rows(factor.len(), wide, |at, row| {
                for ((root, loading), sum) in row.iter_mut().zip(factor.row(at)).zip(sums) {
                    *root = (loading / sum.max(f64::MIN_POSITIVE)).sqrt();
                }
            });
            distances.add_scaled(-1.0, &moments(&roots, true, self.data.threads).1);
        }
        let mut groups = Vec::from_fn(wide, |f| vec![f]);
        for _ in rank..wide {
            let live: Vec<_> = (0..wide).filter(|&f| !groups[f].is_empty()).collect();
            let loss = |&(f, g): &(usize, usize)| {
                distances[(f, g)] / (masses[f].recip() + masses[g].recip())
            };
            let pairs = live
                .iter()
                .flat_map(|&f| live.iter().filter(move |&&g| g > f).map(move |&g| (f, g)));
            let Some((f, g)) = pairs.min_by(|a, b| loss(a).total_cmp(&loss(b))) else { break };
            let share = masses[g] / (masses[f] + masses[g]).max(f64::MIN_POSITIVE);
            for &other in &live {
                let mean = (1.0 - share) * distances[(f, other)] + share * distances[(g, other)];
                (distances[(f, other)], distances[(other, f)]) = (mean, mean);
            }
            masses[f] += masses[g];
            let joined = std::mem::take(&mut groups[g]);
            groups[f].extend(joined);
        }
        groups.retain(|group| !group.is_empty());
        groups
    }
}

/// The components that remain if the one whose loss the others' weights can best make up goes, again
/// and again.
fn kept(factors: &Factors, rank: usize) -> Vec<Vec<usize>> {
    let mut products = gram_product(&factors.grams, &[]);
    let (wide, largest) = (factors.rank(), products.diagonal().fold(0.0, f64::max));
    products.shift(1e-10 * largest);
    let (mut inverse, mut weights) = (products.semidefinite_inverse(), vec![1.0; wide]);
    let mut live: Vec<_> = (0..wide).collect();
    while live.len() > rank {
        let loss =
            |at: usize| weights[live[at]] * weights[live[at]] / inverse[(live[at], live[at])];
        let weakest = (0..live.len()).min_by(|&a, &b| loss(a).total_cmp(&loss(b))).unwrap_or(0);
        let gone = live.remove(weakest);
        for &f in &live {
            let share = inverse[(f, gone)] / inverse[(gone, gone)];
            weights[f] -= share * weights[gone];
            live.iter().for_each(|&g| inverse[(f, g)] -= share * inverse[(gone, g)]);
        }
    }
    live.into_iter().map(|f| vec![f]).collect()
}
