//! Simulators and studies of the signal applications.

mod accuracy;
mod scenes;
mod tracking;

pub use scenes::{Scenario, Scene, simulated_radar};

use crate::Preset;

pub(crate) const PRESETS: &[Preset] = &[
    Preset {
        name: "cdma",
        about: "blind CDMA beside a receiver that knows the channel",
        run: accuracy::cdma,
    },
    Preset {
        name: "harmonics",
        about: "frequency error beside the Cramér-Rao bound",
        run: accuracy::harmonics,
    },
    Preset {
        name: "directions",
        about: "error of the angles of arrival against SNR",
        run: accuracy::directions,
    },
    Preset {
        name: "radar",
        about: "error of MIMO angles and FMCW ranges against SNR",
        run: accuracy::radar,
    },
    Preset {
        name: "unmix",
        about: "error of the mixing matrix, with and without the gate",
        run: accuracy::unmix,
    },
    Preset {
        name: "tracking",
        about: "trajectories of MIMO radar targets, slice by slice",
        run: tracking::trajectories,
    },
    Preset {
        name: "tracking-time",
        about: "time a slice of the tracker beside batch fits",
        run: tracking::times,
    },
];
