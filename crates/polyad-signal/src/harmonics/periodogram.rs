//! The highest peak of a zero-padded periodogram in any number of modes.

use std::f64::consts::TAU;

use polyad::algebra::unravel;
use polyad::c64;
use rustfft::FftPlanner;

/// Padding by 4 loses at most 0.2 dB of a peak in each mode, and padding by 2 at most 0.9 dB.
const PADDINGS: [usize; 2] = [2, 4];
/// For each padding, the points up to which a mode gets it.
const MOST_POINTS: [usize; 2] = [1 << 23, 1 << 17];

/// The poles at the peak of the periodogram, summed over the snapshots in `values`.
pub(super) fn peak(values: &[c64], shape: &[usize]) -> Vec<c64> {
    let mut padded = shape.to_vec();
    for (padding, most) in PADDINGS.into_iter().zip(MOST_POINTS) {
        for mode in (0..shape.len()).filter(|&mode| shape[mode] > 1) {
            if padded.iter().product::<usize>() / padded[mode] * padding * shape[mode] <= most {
                padded[mode] = padding * shape[mode];
            }
        }
    }
    let mut planner = FftPlanner::new();
    let plans: Vec<_> = padded.iter().map(|&size| planner.plan_fft_forward(size)).collect();
    let mut power = vec![0.0; padded.iter().product()];
    for snapshot in values.chunks_exact(shape.iter().product()) {
        // Each round makes the slowest mode the fastest, so after the last they are in order again.
        let mut spectrum = snapshot.to_vec();
        for (plan, &size) in plans.iter().zip(shape) {
            let lines = spectrum.len() / size;
            let mut next = vec![c64::ZERO; lines * plan.len()];
            for (line, out) in next.chunks_exact_mut(plan.len()).enumerate() {
                (0..size).for_each(|n| out[n] = spectrum[n * lines + line]);
            }
            plan.process(&mut next);
            spectrum = next;
        }
        power.iter_mut().zip(&spectrum).for_each(|(power, value)| *power += value.norm_sqr());
    }
    let highest = (0..power.len()).max_by(|&a, &b| power[a].total_cmp(&power[b])).unwrap_or(0);
    let mut index = vec![0; shape.len()];
    unravel(highest as u64, &padded, &mut index);
    let pole = |(&bin, &bins): (&usize, &usize)| c64::new(0.0, TAU * bin as f64 / bins as f64);
    index.iter().zip(&padded).map(pole).collect()
}
