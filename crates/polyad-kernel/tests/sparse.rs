//! The passes over a list of entries, against plain loops.

use std::collections::BTreeMap;
use std::sync::Mutex;

use polyad_kernel::Threads;
use polyad_kernel::sparse::{Batch, Loadings, Order, Sum, Update, pitch};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

type Cells = BTreeMap<Vec<usize>, f64>;

/// Skewed entries with repeats, as given and as cells.
fn entries(rng: &mut Xoshiro256PlusPlus, shape: &[usize], count: usize) -> (Order, Cells) {
    let (mut indices, mut values, mut cells) = (Vec::new(), Vec::new(), Cells::new());
    for _ in 0..count {
        let draw = |&size: &usize| (rng.random::<f64>().powi(3) * size as f64) as usize;
        let index: Vec<usize> = shape.iter().map(draw).collect();
        indices.extend(index.iter().map(|&at| at as u32));
        *cells.entry(index).or_default() += *values.push_mut(f64::from(rng.random_range(1..5)));
    }
    (Order::new(shape, indices, values), cells)
}

/// The sums of all slabs, and their surprise.
fn sums(
    order: &Order,
    sum: Sum,
    factors: &mut [Loadings],
    rows: usize,
    threads: Threads,
) -> Vec<f64> {
    let width = sum.width(factors[0].rank());
    let all = Mutex::new(vec![f64::NAN; rows * width]);
    let apply = &|Batch { first, sums, numbers, .. }: Batch<'_>| {
        all.lock().unwrap()[first * width..][..sums.len()].copy_from_slice(sums);
        numbers[0] += (sums.len() / width) as f64;
    };
    let totals = order.pass(sum, factors, Update { numbers: 1, apply }, threads);
    assert_eq!(totals.numbers, [rows as f64], "each row is updated once");
    all.into_inner().unwrap().into_iter().chain([totals.surprise]).collect()
}

fn plain(cells: &Cells, sum: Sum, factors: &[Loadings], mode: usize) -> Vec<f64> {
    let rank = factors[0].rank();
    let (width, pitch, mut surprise) = (sum.width(rank), pitch(rank), 0.0);
    let mut all = vec![0.0; factors[mode].len() * width];
    for (index, &x) in cells {
        let others = (0..index.len()).filter(|&other| other != mode);
        let product = |f| others.clone().map(|other| factors[other].row(index[other])[f]).product();
        let p: Vec<f64> = (0..rank).map(product).collect();
        let m: f64 = p.iter().zip(factors[mode].row(index[mode])).map(|(a, b)| a * b).sum();
        let sums = &mut all[index[mode] * width..][..width];
        let mut add = |row: usize, weight: f64| {
            (0..rank).for_each(|f| sums[row * pitch + f] += weight * p[f])
        };
        match sum {
            Sum::Products => add(0, x),
            Sum::Exposures => add(0, 1.0),
            Sum::Normal => [x].iter().chain(&p).enumerate().for_each(|(row, &own)| add(row, own)),
            Sum::Ratios { .. } => (add(0, x / m), add(1, 1.0)).0,
            Sum::Misfit { .. } => {
                let terms = [1.0, x, m, m * m, (x - m) * (x - m), x * (x / m).ln()];
                sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
            }
        }
        if matches!(sum, Sum::Ratios { .. } | Sum::Misfit { .. }) {
            surprise += x * (x / m).ln();
        }
    }
    all.push(surprise);
    all
}

#[test]
fn every_sum_matches_a_plain_loop_on_any_number_of_threads() {
    let rng = &mut Xoshiro256PlusPlus::seed_from_u64(0);
    let small = (1..=35).map(|rank| (vec![9, 1, 30, 4, 6, 3][..2 + rank % 5].to_vec(), rank, 700));
    // Slabs that are cut into pieces, and factors whose rows are requested early.
    let large =
        [(vec![2, 3000, 500], 5, 40_000), (vec![70_000, 6, 50], 3, 9000), (vec![4, 4], 2, 0)];
    for (shape, rank, count) in small.chain(large) {
        let (first, cells) = entries(rng, &shape, count);
        let factor = |&rows: &usize| {
            Loadings::from_rows(rows, rank, |_, row| row.fill_with(|| 0.1 + rng.random::<f64>()))
        };
        let factors = &mut shape.iter().map(factor).collect::<Vec<_>>();
        for (mode, &rows) in shape.iter().enumerate() {
            let order = if mode == 0 { first.clone() } else { first.by(mode) };
            let ratios = Sum::Ratios { exposed: true, costed: true };
            for sum in
                [Sum::Products, Sum::Exposures, Sum::Normal, ratios, Sum::Misfit { costed: true }]
            {
                let found = sums(&order, sum, factors, rows, Threads::ONE);
                assert_eq!(found, sums(&order, sum, factors, rows, Threads::ALL));
                for (found, expected) in found.iter().zip(plain(&cells, sum, factors, mode)) {
                    let is_close = (found - expected).abs() <= 1e-10 * (1.0 + expected.abs());
                    assert!(is_close, "{shape:?}, rank {rank}, mode {mode}, {sum:?}");
                }
            }
        }
    }
}

#[test]
fn sorted_and_unsorted_lists_give_the_same_order() {
    let (rng, shape) = (&mut Xoshiro256PlusPlus::seed_from_u64(1), [40, 3, 17]);
    let (order, cells) = entries(rng, &shape, 900);
    let mut found = Vec::new();
    order.for_each(|index, value| found.push((index.to_vec(), value)));
    assert!(found.into_iter().eq(cells.clone()));
    let indices = cells.keys().flatten().map(|&at| at as u32).collect();
    assert_eq!(Order::new(&shape, indices, cells.into_values().collect()), order);
}

#[test]
#[should_panic(expected = "inside")]
fn an_index_outside_the_shape_never_reaches_a_pass() {
    Order::new(&[2, 2], vec![0, 2], vec![1.0]);
}
