//! A costly, smooth, positive function at many points, by piecewise Chebyshev interpolation of its
//! logarithm. Pieces are halved until they are exact or hold too few points to be worth it.

use std::f64::consts::PI;

const NODES: usize = 24;
/// A piece is accepted when its last coefficients, a relative error, are below this.
const TOLERANCE: f64 = 1e-9;

/// `function` at each point. Pieces are even in `asinh(x − centre)`, which straightens power tails.
pub(super) fn evaluate_many(
    points: &[f64],
    centre: f64,
    function: &dyn Fn(f64) -> f64,
) -> Vec<f64> {
    let mut values: Vec<f64> =
        points.iter().map(|&x| if x.is_finite() { 0.0 } else { function(x) }).collect();
    let finite = points.iter().enumerate().filter(|(_, x)| x.is_finite());
    let mut sorted: Vec<(f64, usize)> = finite.map(|(at, x)| ((x - centre).asinh(), at)).collect();
    sorted.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let mut pieces = vec![sorted.as_slice()];
    while let Some(piece) = pieces.pop() {
        if piece.len() <= 2 * NODES {
            piece.iter().for_each(|&(_, at)| values[at] = function(points[at]));
            continue;
        }
        let (low, high) = (piece[0], piece[piece.len() - 1]);
        let ends = [low, high].map(|(_, at)| function(points[at]));
        // The law has one mode, near the centre; past it, equal ends are a vanished or a full tail.
        if low.0 == high.0 || (ends[0] == ends[1] && low.0 * high.0 > 0.0 && ends[0] == 0.0) {
            piece.iter().for_each(|&(_, at)| values[at] = ends[0]);
            continue;
        }
        let (middle, half) = (0.5 * (low.0 + high.0), 0.5 * (high.0 - low.0));
        let series = (ends[0] > 0.0 && ends[1] > 0.0)
            .then(|| series(|u| function(centre + (middle + half * u).sinh()).ln()));
        match series.filter(|series| series[NODES - 3..].iter().all(|term| term.abs() < TOLERANCE))
        {
            Some(series) => piece
                .iter()
                .for_each(|&(t, at)| values[at] = sum(&series, (t - middle) / half).exp()),
            None => {
                let (left, right) = piece.split_at(
                    piece.partition_point(|&(t, _)| t <= middle).clamp(1, piece.len() - 1),
                );
                pieces.extend([left, right]);
            }
        }
    }
    values
}

/// The Chebyshev coefficients of a function on [−1, 1].
fn series(function: impl Fn(f64) -> f64) -> [f64; NODES] {
    let angle = |node: usize| PI * (node as f64 + 0.5) / NODES as f64;
    let values: [f64; NODES] = std::array::from_fn(|node| function(angle(node).cos()));
    std::array::from_fn(|k| {
        (0..NODES).map(|node| values[node] * (k as f64 * angle(node)).cos()).sum::<f64>() * 2.0
            / NODES as f64
    })
}

/// Clenshaw's recurrence.
fn sum(series: &[f64; NODES], u: f64) -> f64 {
    let (next, after) = series[1..]
        .iter()
        .rev()
        .fold((0.0, 0.0), |(next, after), term| (term + 2.0 * u * next - after, next));
    0.5 * series[0] + u * next - after
}
