//! The tracker on a MIMO radar: the paths that it follows, and its time beside batch fits.

use std::f64::consts::TAU;
use std::time::Instant;

use polyad::algebra::Matrix;
use polyad::ndarray::{Array2, ArrayD, ArrayView1, Axis, Slice};
use polyad::noise::median;
use polyad::random::Generator;
use polyad::track::Tracker;
use polyad::{Options, Result, assign, c64};
use polyad_signal::directions::SPACING;

use super::scenes::{self, noisy};
use crate::{Control, Figure, Findings, Style, Table};

const TARGETS: usize = 5;
/// The slices of the first fit, and of each batch fit.
const WINDOW: usize = 50;
/// Gives the tracker the same mean age of its data as the window has.
const FORGET: f64 = 1.0 - 2.0 / WINDOW as f64;
const SNR: f64 = 15.0;

fn record(
    rng: &mut Generator,
    antennas: usize,
    pulses: usize,
) -> Result<(ArrayD<c64>, [Array2<f64>; 2])> {
    let (clean, paths) = scenes::stream(rng, &[antennas, antennas, pulses], TARGETS);
    Ok((noisy(rng, &clean, &"isotropic-cauchy".parse()?, SNR)?.0, paths))
}

fn start(data: &ArrayD<c64>) -> Result<Tracker<c64>> {
    Tracker::new(data.slice_axis(Axis(2), Slice::from(..WINDOW)), TARGETS, FORGET)
}

/// The angle in degrees whose phase step a factor's column has.
fn angle(column: ArrayView1<'_, c64>) -> f64 {
    let step: c64 = column.iter().zip(column.iter().skip(1)).map(|(a, b)| a.conj() * b).sum();
    (step.arg() / TAU / SPACING).clamp(-1.0, 1.0).asin().to_degrees()
}

pub(super) fn trajectories(control: &Control<'_>) -> Result<Findings> {
    const PULSES: usize = 2000;
    /// One pulse in this many is drawn.
    const DRAWN: usize = 20;
    let runs = control.trials(1, |rng| {
        let (data, paths) = record(rng, 8, PULSES)?;
        let mut tracker = start(&data)?;
        let mut found = paths.clone();
        for t in WINDOW..PULSES {
            tracker.update(data.index_axis(Axis(2), t))?;
            for (angles, factor) in found.iter_mut().zip(tracker.factors()) {
                (0..TARGETS).for_each(|f| angles[[t, f]] = angle(factor.column(f)));
            }
        }
        // Components are paired with targets once, so a later swap would show as an error.
        let gap = |t: usize, f: usize, g: usize| {
            (0..2).map(|s| (paths[s][[t, f]] - found[s][[t, g]]).powi(2)).sum::<f64>()
        };
        let order = assign(&Matrix::from_fn(TARGETS, TARGETS, |f, g| -gap(WINDOW, f, g)))?;
        let error = |f: usize| {
            (WINDOW..PULSES).map(|t| gap(t, f, order[f])).sum::<f64>()
                / (2 * (PULSES - WINDOW)) as f64
        };
        let errors: Vec<f64> = (0..TARGETS).map(|f| error(f).sqrt()).collect();
        Ok((errors, paths, found.map(|angles| angles.select(Axis(1), &order))))
    })?;
    let mut table = Table::new(&["trial", "target", "rms_error_degrees"]);
    for (trial, (errors, ..)) in runs.iter().enumerate() {
        table.rows.extend(
            errors.iter().enumerate().map(|(f, &error)| vec![trial.into(), f.into(), error.into()]),
        );
    }
    let (_, paths, found) = &runs[0];
    let path = |angles: &[Array2<f64>; 2], f: usize| -> Vec<(f64, f64)> {
        (WINDOW..PULSES).step_by(DRAWN).map(|t| (angles[0][[t, f]], angles[1][[t, f]])).collect()
    };
    let mut figure =
        Figure::new("Paths of the targets", "departure (degrees)", "arrival (degrees)");
    (0..TARGETS).for_each(|f| figure.add(format!("target {f}"), Style::Line, path(found, f)));
    let broken =
        (0..TARGETS).flat_map(|f| path(paths, f).into_iter().chain([(f64::NAN, f64::NAN)]));
    figure.add("truth", Style::Reference, broken);
    let method = format!(
        "{TARGETS} fluctuating targets move for {PULSES} pulses before 8 transmitters and 8 receivers, under \
         Cauchy noise at {SNR} dB. The tracker starts from {WINDOW} pulses and forgets by {FORGET}."
    );
    Ok(Findings {
        title: "Tracking MIMO radar targets".into(),
        method,
        table,
        figures: vec![figure],
    })
}

pub(super) fn times(control: &Control<'_>) -> Result<Findings> {
    const ANTENNAS: [usize; 4] = [6, 10, 16, 24];
    const PULSES: usize = 1000;
    /// Slices on which the batch fits are timed.
    const REFITS: usize = 10;
    let names = ["tracker", "batch fit from the last", "batch fit afresh"];
    let mut table = Table::new(&["antennas", "tracker_ms", "warm_batch_ms", "cold_batch_ms"]);
    let mut series = [const { Vec::new() }; 3];
    // Trials that ran side by side would slow each other.
    let control = Control { threads: Some(1), ..*control };
    for antennas in ANTENNAS {
        let runs = control.trials(3, |rng| {
            let (data, _) = record(rng, antennas, PULSES)?;
            let mut tracker = start(&data)?;
            let updates = milliseconds(PULSES - WINDOW, |t| {
                tracker.update(data.index_axis(Axis(2), WINDOW + t)).map(drop)
            })?;
            let window =
                |first: usize| data.slice_axis(Axis(2), Slice::from(first..first + WINDOW));
            let options = Options::new(TARGETS).threads(1);
            let mut model = options.fit(&window(0))?.model;
            let warm = milliseconds(REFITS, |t| {
                let rows: Vec<usize> = (1..WINDOW).chain([WINDOW - 1]).collect();
                model.factors[2] = model.factors[2].select(Axis(0), &rows);
                model = options.clone().start_from(&model).fit(&window(t + 1))?.model;
                Ok(())
            })?;
            Ok([updates, warm, milliseconds(REFITS, |t| options.fit(&window(t + 1)).map(drop))?])
        })?;
        let times = [0, 1, 2].map(|way| median(runs.iter().map(|run| run[way]).collect()));
        table.rows.push([antennas.into()].into_iter().chain(times.map(Into::into)).collect());
        series
            .iter_mut()
            .zip(times)
            .for_each(|(points, time)| points.push((antennas as f64, time)));
    }
    let mut figure =
        Figure::new("Time for one new slice", "antennas on each side", "milliseconds").log_y();
    names.into_iter().zip(series).for_each(|(name, points)| figure.add(name, Style::Line, points));
    let method = format!(
        "{TARGETS} moving targets under Cauchy noise at {SNR} dB, on one thread. A batch fit is polyad's default \
         fit of the last {WINDOW} slices."
    );
    Ok(Findings {
        title: "Adaptive beside batch PARAFAC".into(),
        method,
        table,
        figures: vec![figure],
    })
}

/// The mean time of `count` steps.
fn milliseconds(count: usize, step: impl FnMut(usize) -> Result<()>) -> Result<f64> {
    let started = Instant::now();
    (0..count).try_for_each(step)?;
    Ok(1e3 * started.elapsed().as_secs_f64() / count as f64)
}
