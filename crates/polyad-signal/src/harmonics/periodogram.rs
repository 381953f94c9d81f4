//! The highest peak of a zero-padded periodogram in any number of modes.

use std::f64::consts::TAU;

use polyad::algebra::unravel;
use polyad::{c32, c64, cancel};
use rustfft::{Fft, FftPlanner};

/// Padding by 4 loses at most 0.2 dB of a peak in each mode, and padding by 2 at most 0.9 dB.
const PADDINGS: [usize; 2] = [2, 4];
/// For each padding, the points up to which a mode gets it.
const MOST_POINTS: [usize; 2] = [1 << 23, 1 << 17];

/// Transforms `values` along its slowest mode, of `size`, and hands the lines to `take` a few at a
/// time, so that they stay in cache.
fn transform(
    plan: &dyn Fft<f32>,
    values: &[c32],
    size: usize,
    buffer: &mut Vec<c32>,
    mut take: impl FnMut(&[c32]),
) {
    const TOGETHER: usize = 16;
    let lines = values.len() / size;
    for first in (0..lines).step_by(TOGETHER) {
        cancel::point();
        let count = TOGETHER.min(lines - first);
        buffer.clear();
        buffer.resize(count * plan.len() + plan.get_inplace_scratch_len(), c32::ZERO);
        let (out, scratch) = buffer.split_at_mut(count * plan.len());
        for (n, row) in values.chunks_exact(lines).enumerate() {
            out.chunks_exact_mut(plan.len())
                .zip(&row[first..])
                .for_each(|(line, &value)| line[n] = value);
        }
        plan.process_with_scratch(out, scratch);
        take(out);
    }
}

/// The place of the first of the highest powers.
pub(super) fn highest(powers: &[f64]) -> usize {
    // Numbers that are not negative are ordered as their bits are, which compare faster.
    let top = powers.iter().map(|power| power.to_bits()).max();
    powers.iter().position(|power| Some(power.to_bits()) == top).unwrap_or(0)
}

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
    let (last, slow) = plans.split_last().expect("a recording has a mode");
    let (mut power, mut scratch) = (vec![0.0; padded.iter().product()], Vec::new());
    // Single precision places a peak as well, once the values are near 1.
    let largest = values.iter().map(|value| value.l1_norm().to_bits()).max().unwrap_or(0);
    let scale = f64::from_bits(largest).max(f64::MIN_POSITIVE).recip();
    let narrow = |value: &c64| c32::new((scale * value.re) as f32, (scale * value.im) as f32);
    for snapshot in values.chunks_exact(shape.iter().product()) {
        // Each round makes the slowest mode the fastest, so after the last they are in order again.
        let mut spectrum: Vec<c32> = snapshot.iter().map(narrow).collect();
        for (plan, &size) in slow.iter().zip(shape) {
            let mut next = Vec::with_capacity(spectrum.len() / size * plan.len());
            transform(plan.as_ref(), &spectrum, size, &mut scratch, |lines| {
                next.extend_from_slice(lines)
            });
            spectrum = next;
        }
        let mut powers = power.iter_mut();
        transform(last.as_ref(), &spectrum, shape[slow.len()], &mut scratch, |lines| {
            lines
                .iter()
                .zip(&mut powers)
                .for_each(|(value, power)| *power += f64::from(value.norm_sqr()));
        });
    }
    let mut index = vec![0; shape.len()];
    unravel(highest(&power) as u64, &padded, &mut index);
    let pole = |(&bin, &bins): (&usize, &usize)| c64::new(0.0, TAU * bin as f64 / bins as f64);
    index.iter().zip(&padded).map(pole).collect()
}
