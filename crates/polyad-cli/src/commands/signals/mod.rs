//! Commands for signals.

mod estimate;
mod files;
mod scene;
mod track;

use crate::failure::Outcome;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Receives CDMA blindly: symbols, codes and gains from antennas × symbols × chips
    Cdma(estimate::Cdma),
    /// Finds paired frequencies in any number of modes
    Harmonics(estimate::Harmonics),
    /// Finds angles of arrival in sensors × snapshots, or rows × columns × snapshots
    Directions(estimate::Directions),
    /// Finds targets in an FMCW cube (chirps × antennas × samples) or in MIMO radar pulses
    Radar(estimate::Radar),
    /// Separates an instantaneous mixture, samples × sensors
    Unmix(estimate::Unmix),
    /// Follows a model one slice at a time; time is the last mode
    Track(track::Track),
    /// Simulates data for cdma, harmonics, directions, radar, unmix or track
    Scene(scene::Scene),
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Cdma(command) => command.run(),
            Self::Harmonics(command) => command.run(),
            Self::Directions(command) => command.run(),
            Self::Radar(command) => command.run(),
            Self::Unmix(command) => command.run(),
            Self::Track(command) => command.run(),
            Self::Scene(command) => command.run(),
        }
    }
}
