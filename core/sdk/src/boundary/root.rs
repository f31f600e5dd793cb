use remx_abi::{HostRef, Offer, Outcome, RVec, Result, guard};

use crate::Offers;

/// One use of [`register!`](crate::register).
pub struct Registration(pub fn(&mut Offers) -> Result<()>);

inventory::collect!(Registration);

pub trait Registered {
    fn into_result(self) -> Result<()>;
}

impl Registered for () {
    fn into_result(self) -> Result<()> {
        Ok(())
    }
}

impl Registered for Result<()> {
    fn into_result(self) -> Result<()> {
        self
    }
}

impl Registration {
    pub fn run<R: Registered>(
        offers: &mut Offers,
        function: impl FnOnce(&mut Offers) -> R,
    ) -> Result<()> {
        function(offers).into_result()
    }
}

pub(crate) fn collect(priority: i32) -> Result<Vec<Offer>> {
    let mut offers = Offers { priority, list: Vec::new() };
    inventory::iter::<Registration>().try_for_each(|registration| registration.0(&mut offers))?;
    Ok(offers.list)
}

/// `package` is the crate's name and version.
pub fn register(
    host: HostRef,
    priority: i32,
    package: Option<(&'static str, &'static str)>,
) -> Outcome<RVec<Offer>> {
    guard(|| {
        crate::host::connect(host);
        let mut offers = Offers { priority, list: collect(priority)? };
        if let Some((name, version)) = package {
            offers.package(name, version);
        }
        Ok(offers.list.into())
    })
}
