//! The geometric sequence `c zⁱ` nearest to a column, by Gauss-Newton on `z`.

use polyad_kernel::Field;

use crate::algebra::sum_of_squares;

const STEPS: usize = 6;

/// The sequence of ratio `z`, scaled so that its largest entry is 1.
fn powers<T: Field>(z: T, count: usize) -> Vec<T> {
    let grows = z.abs2() > 1.0;
    let ratio = if grows { T::ONE / z } else { z };
    let mut powers: Vec<T> =
        std::iter::successors(Some(T::ONE), |&power| Some(power * ratio)).take(count).collect();
    if grows {
        powers.reverse();
    }
    powers
}

/// The ratio between neighbours, in the least-squares sense.
fn ratio<T: Field>(values: &[T]) -> T {
    let energy = sum_of_squares(&values[..values.len() - 1]);
    let ratio =
        values.windows(2).map(|pair| pair[1] * pair[0].conj()).sum::<T>().scale(1.0 / energy);
    if ratio.abs2().is_normal() { ratio } else { T::real(0.5) }
}

/// Replaces `target` by the nearest sequence found from its own ratio and from that of `old`.
pub(super) fn project<T: Field>(target: &mut [T], weights: &[f64], old: &[T]) {
    let inner = |a: &[T], b: &[T]| {
        a.iter()
            .zip(b)
            .zip(weights)
            .map(|((a, &b), &weight)| (a.conj() * b).scale(weight))
            .sum::<T>()
    };
    // The sequence of a ratio at its best size, and the energy that it explains.
    let fitted = |z: T| {
        let powers = powers(z, target.len());
        let (along, energy) = (inner(&powers, target), inner(&powers, &powers).re());
        (
            powers.iter().map(|&power| power * along.scale(1.0 / energy)).collect::<Vec<T>>(),
            along.abs2() / energy,
            z,
        )
    };
    let (from_old, from_target) = (fitted(ratio(old)), fitted(ratio(target)));
    let mut best = if from_target.1 > from_old.1 { from_target } else { from_old };
    for _ in 0..STEPS {
        let model = &best.0;
        let mut slope: Vec<T> =
            model.iter().enumerate().map(|(i, value)| value.scale(i as f64)).collect();
        let share = inner(model, &slope).scale(1.0 / inner(model, model).re());
        slope.iter_mut().zip(model).for_each(|(slope, &value)| *slope -= share * value);
        let step = inner(&slope, target).scale(1.0 / inner(&slope, &slope).re());
        let mut trials = [1.0, 0.3, 0.05]
            .into_iter()
            .map(|length| fitted(best.2 * (T::ONE + step.scale(length))));
        let Some(better) = trials.find(|trial| trial.1 > best.1) else { break };
        best = better;
    }
    target.copy_from_slice(&best.0);
}
