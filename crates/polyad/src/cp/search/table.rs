//! The ways to start, and when each is worth trying. This file knows no model.

use crate::noise::Approach::{self, Clipping, Discounting, Trusting};
use crate::tuning::{DOMINANT_ENTRY, HARMLESS_ENTRY, RESIDUAL_CLIPPING};

/// How a start sees the data's large entries.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Winsorization {
    Raw,
    /// Cut near the upper quartile.
    Clipped,
    /// Cut above all but the largest hundredth, which spares most of a peak.
    Trimmed,
    /// Faded out from near the median.
    Faded,
}

/// Where a start comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Start {
    /// The user's model.
    Given,
    /// A fit of every few slabs.
    Thinned,
    /// A fit of the data's compressed core.
    Core(Winsorization),
    /// A fit of a core of the best model plus its residuals, clipped at this multiple of their spread.
    Around(f64),
    /// The same for standardised residuals, in place of the weakest component.
    Beneath,
    /// A fit of the core without the slabs that have a component to themselves.
    Isolating,
    Random(Winsorization),
}

/// What is known when the next start is chosen.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Situation {
    pub is_robust: bool,
    /// The largest entry's share of the data's energy.
    pub peak_share: f64,
    pub has_pilot: bool,
    /// Whether a core around a model is small enough, and whether the gaps leave it a good guide.
    pub has_core: bool,
    pub is_sparse: bool,
    /// The random starts that the budget buys.
    pub affordable: usize,
    pub best: Option<Best>,
}

/// What is known of the best candidate.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Best {
    pub has_converged: bool,
    /// Whether outliers have energy enough to have misled it.
    pub has_outliers: bool,
    pub is_misfit: bool,
    pub has_growth: bool,
    /// Whether a few entries would capture a component of least squares.
    pub has_peaks: bool,
    /// Whether a component gains no more than chance would.
    pub has_idle: bool,
    /// Whether a component lies in one slab, while the rest may lack one.
    pub has_lone: bool,
    /// Whether a component may have settled on outliers.
    pub has_suspect: bool,
    /// Whether outliers may be so many that they reach the data's upper quartile.
    pub is_swamped: bool,
}

impl Situation {
    /// Whether least squares would spend a component on one entry.
    fn is_dominated(&self) -> bool {
        self.is_robust && (self.peak_share > DOMINANT_ENTRY || self.peak_share.is_nan())
    }

    fn best_is(&self, test: fn(&Best) -> bool) -> bool {
        self.best.as_ref().is_some_and(test)
    }

    /// Whether outliers may have misled the best candidate.
    fn is_spiky(&self) -> bool {
        self.is_robust && self.best_is(|best| best.has_outliers || best.has_suspect)
    }

    /// Whether even weights may have let the noise on a few peaks outweigh a component.
    fn may_hide_a_component(&self) -> bool {
        self.best_is(|best| {
            best.is_misfit
                && best.has_growth
                && (best.has_outliers || best.has_peaks || best.has_idle)
        })
    }

    /// Whether outliers, a corrupt slab or even weights may have misled the best candidate.
    pub fn has_doubts(&self) -> bool {
        self.is_spiky()
            || self.may_hide_a_component()
            || (self.is_robust && self.best_is(|best| best.has_lone || best.is_swamped))
    }

    /// Random starts on the data. Each is dear, so they serve where a core is no good guide.
    fn random_starts(&self) -> usize {
        if self.is_sparse || !self.has_core { self.affordable.max(2) } else { 0 }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Row {
    pub name: &'static str,
    pub start: Start,
    pub approach: Approach,
    /// How often it is worth trying.
    tries: fn(&Situation) -> usize,
}

const fn row(
    name: &'static str,
    start: Start,
    approach: Approach,
    tries: fn(&Situation) -> usize,
) -> Row {
    Row { name, start, approach, tries }
}

pub(super) const ROWS: [Row; 11] = [
    row("thinned array", Start::Thinned, Trusting, |now| {
        (now.has_pilot && !now.is_dominated()).into()
    }),
    row("core", Start::Core(Winsorization::Raw), Trusting, |now| {
        (!now.is_dominated() || (now.best.is_some() && now.peak_share.is_finite())).into()
    }),
    row("clipped core", Start::Core(Winsorization::Clipped), Discounting, |now| {
        (now.best.is_none() || now.is_spiky()).into()
    }),
    row("faded core", Start::Core(Winsorization::Faded), Discounting, |now| {
        now.best_is(|best| best.is_swamped).into()
    }),
    row("trimmed core", Start::Core(Winsorization::Trimmed), Clipping, |now| now.is_spiky().into()),
    row("without a slab", Start::Isolating, Trusting, |now| {
        (now.is_robust && now.best_is(|best| best.has_lone)).into()
    }),
    row("around the best", Start::Around(RESIDUAL_CLIPPING[0]), Discounting, |now| {
        let is_clear = |best: Best| best.has_converged || (best.is_misfit && !now.has_doubts());
        now.best.filter(|_| now.has_core).map_or(0, |best| if is_clear(best) { 1 } else { 2 })
    }),
    row("beneath the peaks", Start::Beneath, Discounting, |now| {
        (now.has_core && now.may_hide_a_component()).into()
    }),
    row("around its outliers", Start::Around(RESIDUAL_CLIPPING[1]), Clipping, |now| {
        (now.has_core && now.is_spiky()).into()
    }),
    row("random", Start::Random(Winsorization::Raw), Trusting, |now| {
        if now.is_dominated() { 0 } else { now.random_starts() / (1 + usize::from(now.is_spiky())) }
    }),
    row("random, clipped", Start::Random(Winsorization::Clipped), Discounting, |now| {
        if now.is_spiky() || now.is_dominated() { now.random_starts() } else { 0 }
    }),
];

/// The next row: of those that are still worth a try, the first of the least `tried`.
pub(super) fn next(
    now: &Situation,
    tried: &[usize; ROWS.len()],
    uses: impl Fn(&str) -> bool,
) -> Option<usize> {
    let is_open = |&at: &usize| tried[at] < (ROWS[at].tries)(now) && uses(ROWS[at].name);
    (0..ROWS.len()).filter(is_open).min_by_key(|&at| tried[at])
}

/// The start of this `number` where the user has said how to start. With no search to follow, it
/// trusts only data whose largest entry is harmless.
pub(super) fn prescribed(now: &Situation, is_given: bool, number: usize) -> Row {
    let trusts = !now.is_robust || now.peak_share < HARMLESS_ENTRY;
    let (cut, approach) =
        if trusts { (Winsorization::Raw, Trusting) } else { (Winsorization::Clipped, Discounting) };
    match number {
        0 if is_given => {
            row("given", Start::Given, if trusts { Trusting } else { Clipping }, |_| 1)
        }
        0 => row("named", Start::Core(cut), approach, |_| 1),
        _ => row(
            "random",
            Start::Random(Winsorization::Clipped),
            [Discounting, Clipping][number % 2],
            |_| 1,
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rows in the order in which they are tried, if the first leaves `best` and none beats it.
    fn order(mut now: Situation, best: Best) -> Vec<&'static str> {
        let (mut tried, mut names) = ([0; ROWS.len()], Vec::new());
        while let Some(at) = next(&now, &tried, |_| true) {
            (tried[at], now.best) = (tried[at] + 1, Some(best));
            names.push(ROWS[at].name);
        }
        names
    }

    const USUAL: Situation = Situation {
        is_robust: true,
        peak_share: 1e-3,
        has_pilot: false,
        has_core: true,
        is_sparse: false,
        affordable: 0,
        best: None,
    };

    #[test]
    fn clean_data_is_never_clipped() {
        assert_eq!(
            order(USUAL, Best { has_converged: true, ..Best::default() }),
            ["core", "around the best"]
        );
    }

    #[test]
    fn a_dominant_entry_is_clipped_first_and_trusted_later_unless_it_overflows() {
        let best = Best { has_outliers: true, ..Best::default() };
        assert_eq!(
            order(Situation { peak_share: 0.9, ..USUAL }, best)[..2],
            ["clipped core", "core"]
        );
        assert!(!order(Situation { peak_share: f64::NAN, ..USUAL }, best).contains(&"core"));
        assert_eq!(
            order(Situation { peak_share: 0.9, is_robust: false, ..USUAL }, best)[0],
            "core"
        );
    }

    #[test]
    fn without_a_core_the_kinds_of_random_start_take_turns() {
        let names = order(
            Situation { has_core: false, affordable: 4, ..USUAL },
            Best { has_outliers: true, ..Best::default() },
        );
        assert_eq!(names[3..7], ["random", "random, clipped", "random", "random, clipped"]);
    }
}
