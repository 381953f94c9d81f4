//! Studies of the signal applications.

use crate::Preset;

pub(crate) const PRESETS: &[Preset] = &[];
