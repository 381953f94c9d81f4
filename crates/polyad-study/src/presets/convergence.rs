//! Least squares beside the l1 methods on a 4 × 5 × 10 tensor of rank 3, iteration by iteration. The
//! methods are those of Vorobyov, Rong, Sidiropoulos and Gershman (2005).

use std::ops::ControlFlow;

use polyad::ndarray::ArrayD;
use polyad::noise::{Law, median};
use polyad::{Model, Observer, Progress, Result, Tensor, c64};

use crate::simulate::{add_noise, random_model};
use crate::{Control, Figure, Findings, Style, Table, method};

const SHAPE: [usize; 3] = [4, 5, 10];
const RANK: usize = 3;
const NOISES: [(&str, f64); 6] = [
    ("gaussian", 1.0),
    ("cauchy", 0.5),
    ("cauchy", 3.0),
    ("cauchy", 4.0),
    ("laplace", 1.0),
    ("laplace", 4.0),
];
const METHODS: [&str; 4] = ["als", "alternating-lp", "l1", "auto"];
/// The first two methods stop as published: at this change between tensors, or these iterations.
const CHANGE: f64 = 1e-9;
const ITERATIONS: usize = 200;

/// After each iteration, the squared change of the tensor and its relative error.
struct Trace<'a> {
    truth: &'a ArrayD<c64>,
    last: ArrayD<c64>,
    points: Vec<[f64; 2]>,
}

fn squared_distance(first: &ArrayD<c64>, second: &ArrayD<c64>) -> f64 {
    first.iter().zip(second).map(|(a, b)| (a - b).norm_sqr()).sum()
}

impl Trace<'_> {
    fn error(&self, tensor: &ArrayD<c64>) -> f64 {
        (squared_distance(tensor, self.truth) / self.truth.iter().map(c64::norm_sqr).sum::<f64>())
            .sqrt()
    }
}

impl Observer for Trace<'_> {
    fn observe(&mut self, _: &Progress) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    fn iterate(&mut self, model: &dyn Fn() -> Model<c64>) {
        let tensor = model().to_tensor();
        self.points.push([squared_distance(&tensor, &self.last), self.error(&tensor)]);
        self.last = tensor;
    }
}

pub(super) fn run(control: &Control<'_>) -> Result<Findings> {
    let mut table =
        Table::new(&["noise", "scale", "method", "iterations", "relative_error", "l1_cost", "ms"]);
    let mut figures = Vec::new();
    for (noise, scale) in NOISES {
        let law = noise.parse::<Law>()?.with_scale(scale)?;
        let trials = control.trials(41, |rng| {
            let clean = random_model::<f64>(rng, &SHAPE, RANK, 0.0)?.to_tensor();
            let (data, start) =
                (add_noise(rng, clean.clone(), &law), random_model::<f64>(rng, &SHAPE, RANK, 0.0)?);
            let truth = clean.mapv(c64::from);
            let trace = |(at, name): (usize, &&str)| {
                let options = method(name, RANK)?;
                let options = if at < 2 {
                    polyad::Options {
                        init: None,
                        ..options.start_from(&start).change_tol(CHANGE).max_iter(ITERATIONS)
                    }
                } else {
                    options
                };
                let mut trace = Trace {
                    truth: &truth,
                    last: start.to_tensor().mapv(c64::from),
                    points: Vec::new(),
                };
                // Tracing takes time, so the timed fit is another.
                let fit = options.fit(&data)?;
                if at < 2 {
                    options.fit_any(&Tensor::new(&data, None)?, &mut trace)?;
                }
                let fitted = fit.model.to_tensor();
                let scores = [
                    fit.summary.iterations as f64,
                    trace.error(&fitted.mapv(c64::from)),
                    (&data - &fitted).abs().sum(),
                    1e3 * fit.summary.seconds,
                ];
                Ok((trace.points, scores))
            };
            METHODS.iter().enumerate().map(trace).collect::<Result<Vec<_>>>()
        })?;

        let title = format!("{noise} noise of scale {scale}");
        let mut pair = ["squared change of the tensor", "relative error against the truth"]
            .map(|label| Figure::new(&title, "iteration", label).log_y());
        for (at, name) in METHODS.into_iter().enumerate() {
            let scores: [f64; 4] = std::array::from_fn(|score| {
                median(trials.iter().map(|trial| trial[at].1[score]).collect())
            });
            table.rows.push(
                [noise.into(), scale.into(), name.into()]
                    .into_iter()
                    .chain(scores.map(Into::into))
                    .collect(),
            );
            for (measure, figure) in pair.iter_mut().enumerate().filter(|_| at < 2) {
                let typical = |step: usize| {
                    median(
                        trials
                            .iter()
                            .map(|trial| &trial[at].0)
                            .map(|points| points[step.min(points.len() - 1)][measure])
                            .collect(),
                    )
                };
                figure.add(
                    name,
                    Style::Line,
                    (0..scores[0] as usize)
                        .map(|step| (step as f64 + 1.0, typical(step).max(1e-12))),
                );
            }
            if name == "auto" {
                let end = pair[1].series.iter().map(|series| series.points.len()).max().unwrap_or(1)
                    as f64;
                pair[1].add(
                    "auto, at its end",
                    Style::Reference,
                    [(1.0, scores[1]), (end, scores[1])],
                );
            }
        }
        figures.extend(pair);
    }
    Ok(Findings {
        title: "Convergence of least squares and of l1".into(),
        method: format!(
            "Medians over trials at 4 × 5 × 10, rank {RANK}, with standard normal loadings. als and alternating-lp share a random \
             start, and stop at a squared change of {CHANGE:e} or after {ITERATIONS} iterations. l1 and auto run on their defaults."
        ),
        table,
        figures,
    })
}
