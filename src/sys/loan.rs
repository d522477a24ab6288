//! Lending a closure that borrows from the stack to threads that outlive it.

use std::sync::Arc;

use parking_lot::RwLock;

type Lent<'a> = dyn Fn(&Loan) + Sync + 'a;

/// A way to call a closure for as long as it is lent.
#[derive(Clone)]
pub(crate) struct Loan(Arc<RwLock<Option<&'static Lent<'static>>>>);

impl Loan {
    /// Does nothing once the loan has ended.
    pub(crate) fn call(&self) {
        if let Some(lent) = *self.0.read() {
            lent(self);
        }
    }
}

struct EndsOnDrop(Loan);

impl Drop for EndsOnDrop {
    fn drop(&mut self) {
        *self.0.0.write() = None;
    }
}

/// Lends `lent` while `body` runs, and then waits for the calls that are under way.
pub(crate) fn lend<T>(lent: &Lent<'_>, body: impl FnOnce(&Loan) -> T) -> T {
    // SAFETY: the reference is used only under the read lock, and is removed under the write lock before this function
    // returns or unwinds.
    let lent = unsafe { std::mem::transmute::<&Lent<'_>, &'static Lent<'static>>(lent) };
    let loan = EndsOnDrop(Loan(Arc::new(RwLock::new(Some(lent)))));
    body(&loan.0)
}
