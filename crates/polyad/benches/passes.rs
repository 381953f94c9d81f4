//! Times each kind of pass, as a share of this machine's GEMM and memory limits.
//!
//! `cargo bench -p polyad --bench passes`; set `RAYON_NUM_THREADS=1` for one core.

use std::borrow::Cow;
use std::hint::black_box;
use std::time::Instant;

use polyad::algebra::{Linalg, Matrix, Op, simd};
use polyad::ndarray::ArrayD;
use polyad::source::{Emit, Pass, Penalty, Reading, Reduction, Source};
use polyad::{Element, Field, Tensor, Threads, c64, random, text};

/// The least time of several runs, in seconds.
fn best_time(mut work: impl FnMut()) -> f64 {
    let (began, mut best, mut runs) = (Instant::now(), f64::INFINITY, 0);
    while runs < 3 || began.elapsed().as_secs_f64() < 0.25 {
        let start = Instant::now();
        work();
        best = best.min(start.elapsed().as_secs_f64());
        runs += 1;
    }
    best
}

/// Floating-point operations a second in faer's GEMM, and bytes a second read from memory.
fn limits() -> (f64, f64) {
    const SIZE: usize = 768;
    let threads = Threads::ALL.count();
    let square = Matrix::filled(SIZE, SIZE, 1.0);
    let multiply = |_| {
        f64::multiply(
            &mut square.clone(),
            false,
            (square.all(), Op::Plain),
            (square.all(), Op::Plain),
        )
    };
    let gemm = best_time(|| drop(Threads::ALL.map(threads, multiply)));
    let data = vec![1_u64; 1 << 26];
    let share = data.len() / threads;
    let read = |task: usize| {
        simd::vectorized(
            #[inline(always)]
            || data[task * share..][..share].iter().fold(0, |sum, &value| sum ^ value),
        )
    };
    let memory = best_time(|| drop(black_box(Threads::ALL.map(threads, read))));
    ((2 * threads * SIZE.pow(3)) as f64 / gemm, (8 * data.len()) as f64 / memory)
}

fn time_passes<E: Element>(
    name: &str,
    shape: &[usize],
    rank: usize,
    draw: impl Fn(E::Field) -> E,
    limits: (f64, f64),
) {
    let mut rng = random::generator(0, 0);
    let data = ArrayD::from_shape_simple_fn(shape, || draw(random::normal(&mut rng)));
    let tensor = Tensor::new(&data, None).expect("the shape is valid");
    let (factors, reading) = (
        random::factors::<E::Field>(&mut rng, shape, rank),
        Reading { complete: true, ..Reading::default() },
    );
    let (alone, modelled) = (Pass::new(&reading, &[]), Pass::new(&reading, &factors));
    let gradient = Pass { values: Some(Reduction::each_mode(&factors)), ..modelled.clone() };
    let (unread, ones) = (
        Reading::default(),
        shape.iter().map(|&size| Matrix::filled(size, 1, Field::ONE)).collect::<Vec<_>>(),
    );
    let sketch = Pass { values: Some(Reduction::each_mode(&factors)), ..alone.clone() };
    let emit = Emit::Squares { cap: 1e4, list_above: 1e4, most: 1 };
    let core = Some(Reduction::Project { bases: factors.as_slice().into() });
    let passes = [
        (1, Pass { values: core, ..alone }),
        (2, sketch.clone()),
        (2, Pass { reading: Cow::Borrowed(&unread), ..sketch }),
        (3, Pass { penalty: Penalty::Logarithmic(1.0), ..gradient }),
        (1, Pass { emit, values: Some(Reduction::each_mode(&ones)), ..modelled }),
    ];
    print!("| {name} {}, rank {rank} |", text::shape(shape));
    for (products, pass) in passes {
        let seconds = best_time(|| drop(black_box(tensor.run(&pass, Threads::ALL))));
        let operations = 2 * products * rank * data.len() * <E::Field>::PARTS.pow(2);
        let least =
            (operations as f64 / limits.0).max((data.len() * size_of::<E>()) as f64 / limits.1);
        print!(" {:.0}% |", 100.0 * least / seconds);
    }
    println!();
}

fn main() {
    let limits = limits();
    println!(
        "{} threads: {:.0} GFLOP/s in GEMM, {:.0} GB/s from memory",
        Threads::ALL.count(),
        limits.0 / 1e9,
        limits.1 / 1e9
    );
    println!("\n| data | Tucker core | sketch | survey | Cauchy gradient | inspection |");
    println!("| --- | --: | --: | --: | --: | --: |");
    let cases: [(&[usize], usize); 7] = [
        (&[300, 280, 260], 1),
        (&[70, 60, 80, 50], 4),
        (&[200, 220, 240], 10),
        (&[30, 80, 7000], 8),
        (&[400, 300, 200], 5),
        (&[250, 250, 250], 16),
        (&[300, 300, 300], 48),
    ];
    for (shape, rank) in cases {
        time_passes::<f64>("f64", shape, rank, |value| value, limits);
    }
    time_passes::<f32>("f32", &[250, 250, 250], 16, |value| value as f32, limits);
    time_passes::<c64>("c64", &[200, 200, 200], 8, |value| value, limits);
}
