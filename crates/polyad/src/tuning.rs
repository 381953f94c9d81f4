//! The numbers that were chosen, and not derived, in the noise model and the search. Those of a
//! solver or a start, which change its speed alone, stand beside it.

// The noise model

/// Gaussian noise stays within this many deviations, even in 10¹⁰ entries. Where the law is not
/// trusted, only entries beyond are outliers.
pub const GROSS: f64 = 7.0;
/// Under a trusted law, an outlier is this many times the 90th percentile of |r|: five Gaussian
/// deviations.
pub const OUTLIER_SIZE: f64 = 3.0;
/// The bounded penalty's width in deviations: 99% efficient on Gaussian noise.
pub const CONTAMINATED_WIDTH: f64 = 4.5;
/// Smoothing of the Laplace likelihood over its scale. In finite samples some is more accurate.
pub const LAPLACE_SMOOTHING: f64 = 0.25;
/// Fewer residuals than this give no scale, and cannot tell one law from another.
pub const LEAST_SAMPLE: usize = 16;
/// If this share of the entries has one value, a median of residuals is that value's.
pub const TIED_SHARE: f64 = 0.2;
/// The least variance of rounded data in squared steps. One step is then 4.5 deviations, and no
/// outlier; without it, slabs of zeros take all the weight.
pub const LATTICE_VARIANCE: f64 = 0.05;
/// A test statistic shows something when it is this many of its own deviations from chance. Fits
/// make many tests, and a false alarm costs accuracy.
pub const SIGNIFICANT: f64 = 5.0;
/// Slabs whose log variances differ by less than this lose under 2% when weighed alike.
pub const LEAST_LEVEL_SPREAD: f64 = 0.2;
/// A corrupt slab has this many times the typical slab's variance, which is five times its noise.
pub const CORRUPT_VARIANCE: f64 = 25.0;
/// Its residuals also have this share of its model's energy. Below, it is only noisy or strong.
pub const CORRUPT_UNEXPLAINED: f64 = 0.3;
/// Uneven weights bias a fit if even ones pull at it this many times harder than chance would.
pub const DISAGREEMENT: f64 = 3.0;
/// The correlation of misfit between entries of a slab. It fills gaps best on measured counts and
/// cell responses.
pub const MISFIT_CORRELATION: f64 = 0.05;
/// Under misfit, or from a rough model, the prior on loadings counts at most this many times.
/// Residuals are then correlated, so the data says less than its size suggests.
pub const MOST_SHRINKAGE: f64 = 10.0;
/// Cells of the grid on which structure is looked for: at first, where the answer changes the
/// loss, and at most. They show structure with 7%, 3% and 0.6% of the residuals' energy.
pub const GRID_CELLS: [f64; 3] = [2048.0, 12_000.0, 260_000.0];

// From a start to a minimum

/// By default a fit stops when its squared step is this share of its squared statistical error.
pub const STATISTICAL_TOLERANCE: f64 = 1e-3;
/// With many parameters for each entry, swamps are common and a step says less of what is left.
pub const LOOSEST_TOLERANCE: f64 = 1e-5;
/// While the noise estimate still moves, steps under this share of the statistical error wait.
pub const LOOSE: f64 = 0.1;
/// Iterations between estimates of the noise. A start on trial gets two and a half times as many.
pub const INNER_ITERATIONS: usize = 25;
/// Iterations in which least squares converges from a good start, unless it meets a swamp.
pub const QUICK: usize = 16;
/// A change of this share in the noise's scale changes a fit noticeably.
pub const NOTICEABLE: f64 = 0.1;
/// Two laws that explain the residuals equally well may take turns this often.
pub const MOST_WAVERING: usize = 4;
/// The widths of a rough model's penalties: discounting over the median |r|, and clipping over the
/// upper quartile. Both leave most of the residuals their full pull.
pub const DISCOUNTING_WIDTH: f64 = 1.7;
pub const CLIPPING_WIDTH: f64 = 1.5;
/// Weights are uneven if they leave this share of the entries in effect. Gauss-Newton's separable
/// curvature fails then, and a start sees too little of the data.
pub const UNEVEN_WEIGHTS: f64 = 0.2;

// The search

/// One entry with this share of the data's energy would capture a least-squares component.
pub const DOMINANT_ENTRY: f64 = 0.2;
/// With less than this share, it cannot capture even a weak one.
pub const HARMLESS_ENTRY: f64 = 0.005;
/// A robust start clips the data at this multiple of its upper quartile, or of its median.
pub const DATA_CLIPPING: f64 = 2.5;
/// The upper quartile of |x| over the median is 1.7 for Gaussian data and 2.4 for Cauchy noise.
/// Above this, outliers may have reached the quartile.
pub const SWAMPED: f64 = 2.7;
/// Residuals with this many times the energy of their bulk are mostly outliers.
pub const SPIKY: f64 = 3.0;
/// A search around a model clips its residuals at these multiples of their upper quartile: for a
/// weak, broad component, and for a narrow peak.
pub const RESIDUAL_CLIPPING: [f64; 2] = [2.0, 15.0];
/// No exchange can gain if each component outweighs what the residuals hide by this much; by the
/// second where near-equal minima abound, as after a swamp.
pub const MARGIN: [f64; 2] = [1.5, 200.0];
/// With more parameters than this for each entry, a robust loss has many minima close together.
pub const CROWDED: f64 = 0.12;
/// What a component gains by chance, in the costs of ordinary entries for each of its loadings:
/// spread over the data, and on a few entries. The second also gains the costs of some outliers.
pub const CHANCE_GAIN: [f64; 2] = [2.6, 1.25];
pub const CHANCE_OUTLIERS: f64 = 3.0;
/// Giving up on a slab always helps the others a little. It must divide their cost by this.
pub const SLAB_PRICE: f64 = 2.0;
/// Components with columns this alike can mix freely, which hides that one of them is a spike.
pub const TWINS: f64 = 0.98;
/// A search ends when its best minimum was reached this often.
pub const AGREEMENT: usize = 3;
/// The most starts of one kind.
pub const MOST_STARTS: usize = 16;
/// Entries times rank that all random starts may have together: on a core, and on the data. Each
/// is a few tens of milliseconds.
pub const BUDGET: [f64; 2] = [4e6, 3e6];
/// Below this share of observed entries, a core of the zero-filled data is a poor guide.
pub const SPARSE: f64 = 0.75;
