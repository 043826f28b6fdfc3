//! The one path by which tokens and tickets are fetched.

use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use tracing::subscriber::NoSubscriber;

use super::{Login, Token, kerberos};
use crate::problem::Problem;

/// Shorter than a call to Kafka may take, so that a silent endpoint is named as the cause.
const DEADLINE: Duration = Duration::from_secs(8);

impl Login {
    pub fn needs_renewal(&self) -> bool {
        match self {
            Self::Password { .. } => false,
            Self::Oidc(_) | Self::Google(_) | Self::MskIam(_) => true,
            Self::Kerberos(kerberos) => kerberos.renews(),
        }
    }

    /// Whether the cache has a ticket to log in with, whatever became of the last renewal.
    pub fn has_ticket(&self) -> bool {
        matches!(self, Self::Kerberos(_)) && kerberos::cache_owner().is_some()
    }

    /// Blocks until there is a new token or ticket, and says until when it can be relied on.
    pub fn renew(
        &self,
        use_token: impl FnOnce(Token) -> Result<(), Problem>,
    ) -> Result<SystemTime, Problem> {
        let token = match self {
            Self::Oidc(oidc) => wait_for(&oidc.place(), oidc.fetch())?,
            Self::Google(google) => wait_for(&google.place(), google.fetch())?,
            Self::MskIam(msk) => wait_for("the source of AWS credentials", msk.fetch())?,
            Self::Kerberos(kerberos) => {
                // Every client shares the process's one ticket cache.
                static CACHE: Mutex<()> = Mutex::new(());
                let _alone = CACHE.lock();
                return wait_for("the KDC", kerberos.renew());
            }
            Self::Password { .. } => unreachable!("a password needs no renewal"),
        };
        let expires_at = token.expires_at;
        use_token(token).map(|()| expires_at)
    }
}

fn wait_for<T>(peer: &str, work: impl Future<Output = Result<T, Problem>>) -> Result<T, Problem> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(|error| {
            Problem::login(
                format!("cannot start to log in: {error}"),
                "Check the limit on open files",
            )
        })?;
    // HTTP and AWS libraries trace their requests, credentials included.
    let outcome = tracing::subscriber::with_default(NoSubscriber::new(), || {
        runtime.block_on(async { tokio::time::timeout(DEADLINE, work).await })
    });
    // A name lookup that hangs would hold up a plain drop.
    runtime.shutdown_background();
    outcome.unwrap_or_else(|_| {
        let what = format!("{peer} did not answer in {} s", DEADLINE.as_secs());
        Err(Problem::login(what, "Check that it is running, and that this machine can reach it"))
    })
}
