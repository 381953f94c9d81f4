//! Weighted unimodal regression in linear time: isotonic regressions of every prefix from the left
//! and from the right, joined where their errors add up to the least (Stout, 2008).

/// Pools adjacent violators. Returns the pools (mean, weight, length) of the whole sequence, and
/// how much of the sum of squares the nonnegative rising fit explains of each prefix.
fn rising(sequence: impl Iterator<Item = (f64, f64)>) -> (Vec<(f64, f64, usize)>, Vec<f64>) {
    let (mut pools, mut explained) = (Vec::<(f64, f64, usize)>::new(), vec![0.0]);
    for (mut mean, mut weight) in sequence {
        let mut length = 1;
        while let Some((other, heft, count)) = pools.pop_if(|pool| pool.0 >= mean) {
            (mean, weight, length) =
                ((mean * weight + other * heft) / (weight + heft), weight + heft, length + count);
        }
        pools.push((mean, weight, length));
        explained.push(explained[explained.len() - length] + weight * mean.max(0.0).powi(2));
    }
    (pools, explained)
}

/// Replaces `values` by the nearest nonnegative sequence that rises and then falls.
pub(super) fn project(values: &mut [f64], weights: &[f64]) {
    let (count, pairs) = (values.len(), values.iter().copied().zip(weights.iter().copied()));
    let (from_left, from_right) = (rising(pairs.clone()).1, rising(pairs.clone().rev()).1);
    let explained = |cut: &usize| from_left[*cut] + from_right[count - cut];
    let cut = (0..=count).max_by(|a, b| explained(a).total_cmp(&explained(b))).unwrap_or(0);
    let (left, right) = (rising(pairs.clone().take(cut)).0, rising(pairs.skip(cut).rev()).0);
    let fitted = left
        .iter()
        .chain(right.iter().rev())
        .flat_map(|&(mean, _, length)| std::iter::repeat_n(mean.max(0.0), length));
    values.iter_mut().zip(fitted).for_each(|(value, fitted)| *value = fitted);
}
