//! The library's error type, and the checks that several modules share.

use polyad_kernel::PassError;

/// Why a call failed. The text names the cause and, where there is one, the cure.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The data or an option is not valid.
    #[error("{0}")]
    Input(String),
    /// A data source could not answer.
    #[error("{0}")]
    Source(String),
}

/// The result of a call that may fail.
pub type Result<T> = std::result::Result<T, Error>;

impl From<PassError> for Error {
    fn from(error: PassError) -> Self {
        match error {
            PassError::BadWeight { .. } => Self::Input(error.to_string()),
            PassError::Source(_) => Self::Source(error.to_string()),
        }
    }
}

/// Returns an [`Error::Input`] with the formatted text unless the condition holds.
#[macro_export]
#[doc(hidden)]
macro_rules! require {
    ($condition:expr, $($text:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::Input(format!($($text)+)).into());
        }
    };
}

/// Gives an enum of plain variants its names, `Display`, `FromStr` and serialisation by name.
#[macro_export]
#[doc(hidden)]
macro_rules! named {
    (
        $(#[$doc:meta])* $visibility:vis enum $type:ident as $what:literal {
            $($(#[$attribute:meta])* $variant:ident = $name:literal,)+
        }
    ) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        $visibility enum $type {
            $($(#[$attribute])* #[serde(rename = $name)] $variant,)+
        }

        impl $type {
            /// The name of each variant.
            pub const NAMES: &[&str] = &[$($name),+];

            /// The name that users see and type.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                out.pad(self.name())
            }
        }

        impl std::str::FromStr for $type {
            type Err = $crate::Error;
            fn from_str(text: &str) -> $crate::Result<Self> {
                match text.to_lowercase().replace('_', "-").as_str() {
                    $($name => Ok(Self::$variant),)+
                    _ => Err($crate::Error::Input(format!(
                        "unknown {} {text:?}; choose one of: {}",
                        $what,
                        Self::NAMES.join(", ")
                    ))),
                }
            }
        }
    };
}
