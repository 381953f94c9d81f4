use polyad::algebra::free_parameters;
use polyad::noise::NoiseKind;
use polyad::random::generator;
use polyad::{Field, Init, Loss, Options, Solver, c64};
use rand::RngExt;

use crate::problems::{cauchy, gaussian, relative_error, squared_distance, truth};

fn recovers_exact_models<T: Field>() {
    for seed in 0..40 {
        let rng = &mut generator(seed, 0);
        let shape: Vec<usize> =
            (0..rng.random_range(2..=5)).map(|_| rng.random_range(3..=8)).collect();
        let rank = rng.random_range(1..=3);
        let (_, x) = truth::<T>(rng, &shape, rank);
        let fit = polyad::fit(&x, rank).unwrap();
        assert!(relative_error(&fit.model, &x) < 1e-8 && fit.summary.converged, "seed {seed}");
    }
}

#[test]
fn exact_models_of_any_order_are_recovered() {
    recovers_exact_models::<f64>();
    recovers_exact_models::<c64>();
}

/// The mean squared error over the Cramér-Rao bound, and the law found last.
fn efficiency<T: Field>(heavy: bool, information: f64) -> (f64, NoiseKind) {
    let (shape, rank, scale, trials) = ([20, 25, 30], 3, 0.4, 12);
    let rng = &mut generator(5, 0);
    let bound = free_parameters(&shape, rank, T::COMPLEX) as f64 * scale * scale / information;
    let (mut total, mut law) = (0.0, NoiseKind::None);
    for _ in 0..trials {
        let (_, clean) = truth::<T>(rng, &shape, rank);
        let fit = polyad::fit(
            &if heavy { cauchy(rng, &clean, scale) } else { gaussian(rng, &clean, scale) },
            rank,
        )
        .unwrap();
        assert!((fit.summary.noise.scale / scale - 1.0).abs() < 0.1);
        assert_eq!(fit.summary.noise.isotropic, heavy && T::COMPLEX);
        total += squared_distance(&fit.model.to_tensor(), &clean);
        law = fit.summary.noise.law;
    }
    (total / trials as f64 / bound, law)
}

#[test]
fn the_default_finds_the_noise_and_nears_the_bound() {
    let found = [
        efficiency::<f64>(false, 1.0),
        efficiency::<c64>(false, 1.0),
        efficiency::<f64>(true, 0.5),
        efficiency::<c64>(true, 0.6),
    ];
    assert_eq!(
        found.map(|(_, law)| law),
        [NoiseKind::Gaussian, NoiseKind::Gaussian, NoiseKind::Cauchy, NoiseKind::Cauchy]
    );
    assert!(found.iter().all(|(ratio, _)| (0.88..1.18).contains(ratio)), "{found:?}");
}

fn solvers_agree<T: Field>() {
    let rng = &mut generator(1, 0);
    let (_, clean) = truth::<T>(rng, &[9, 6, 8, 7], 3);
    let mut x = gaussian(rng, &clean, 0.1);
    for gaps in [0.0, 0.3] {
        x.mapv_inplace(|value| if rng.random_bool(gaps) { T::real(f64::NAN) } else { value });
        for (loss, scale) in [(Loss::L2, None), (Loss::Huber, Some(0.1)), (Loss::Cauchy, Some(0.2))]
        {
            let options = Options { scale, ..Options::new(3).loss(loss).tol(1e-12) };
            let reference = options.fit(&x).unwrap().model.to_tensor();
            for (solver, init) in [
                (Solver::Als, Init::Algebraic),
                (Solver::Als, Init::Svd),
                (Solver::GaussNewton, Init::Random),
            ] {
                let fit = options.clone().solver(solver).init(init).starts(3).fit(&x).unwrap();
                assert!(
                    relative_error(&fit.model, &reference) < 1e-5,
                    "{loss} {solver} {init} {gaps}"
                );
            }
        }
    }
}

#[test]
fn every_solver_and_start_reaches_the_same_minimum() {
    solvers_agree::<f64>();
    solvers_agree::<c64>();
}

#[test]
fn the_algebraic_start_is_exact_without_noise() {
    let (_, x) = truth::<c64>(&mut generator(2, 0), &[12, 2, 9], 6);
    let fit = Options::new(6)
        .loss(Loss::L2)
        .solver(Solver::Als)
        .init(Init::Algebraic)
        .max_iter(1)
        .fit(&x)
        .unwrap();
    assert!(relative_error(&fit.model, &x) < 1e-9);
}

#[test]
fn the_thread_count_changes_no_bit() {
    let rng = &mut generator(3, 0);
    let (_, clean) = truth::<f64>(rng, &[60, 70, 80], 4);
    let x = cauchy(rng, &clean, 0.3);
    let [one, all] = [1, 64].map(|threads| Options::new(5).threads(threads).fit(&x).unwrap());
    assert!(one.model == all.model && one.summary.history == all.summary.history);
}

#[test]
fn the_model_is_canonical() {
    let (model, x) = truth::<c64>(&mut generator(4, 0), &[5, 6, 7], 3);
    let fit = polyad::fit(&x, 3).unwrap().model;
    assert!(fit.weights.windows(2).into_iter().all(|pair| pair[0] >= pair[1]));
    for (mode, (found, expected)) in fit.factors.iter().zip(&model.factors).enumerate() {
        assert!(found.iter().zip(expected).all(|(a, b)| (a - b).norm() < 1e-8));
        for column in found.columns() {
            let peak = column.iter().max_by(|a, b| a.norm().total_cmp(&b.norm())).unwrap();
            assert!((column.iter().map(|a| a.norm_sqr()).sum::<f64>() - 1.0).abs() < 1e-12);
            assert!(mode == 0 || (peak.im == 0.0 && peak.re > 0.0));
        }
    }
}

#[test]
fn a_column_that_underflows_gets_weight_zero_and_unit_norm() {
    let column = |size: f64| polyad::algebra::Matrix::from_vec(2, 1, vec![size, -size]);
    let model = polyad::Model::canonical(vec![column(1.0), column(1e-320), column(2.0)], 1.0);
    assert_eq!(model.weights[0], 0.0);
    assert!(model.factors.iter().flatten().all(|value| (value * value - 0.5).abs() < 1e-15));
}
