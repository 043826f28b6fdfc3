//! State that a query has only now and then. Thousands of healthy queries keep no room for it.

use std::ops::{Deref, DerefMut};

/// It acts as a `T`, and is only a pointer until it is changed.
#[derive(Default)]
pub struct Rare<T>(Option<Box<T>>);

pub trait Usual: Default + PartialEq + 'static {
    /// The default, which every unchanged `Rare` shares.
    fn usual() -> &'static Self;
}

/// A generic function cannot have a static for each type, so each type gets its own.
macro_rules! usual {
    ($name:ty) => {
        impl $crate::rare::Usual for $name {
            fn usual() -> &'static Self {
                static USUAL: std::sync::LazyLock<$name> =
                    std::sync::LazyLock::new(<$name>::default);
                &USUAL
            }
        }
    };
}
pub(crate) use usual;

impl<T: Usual> Rare<T> {
    /// Frees the room if the value is the default again.
    pub fn shrink(&mut self) {
        self.0.take_if(|it| **it == *T::usual());
    }
}

impl<T: Usual> Deref for Rare<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_deref().unwrap_or(T::usual())
    }
}

impl<T: Usual> DerefMut for Rare<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.get_or_insert_default()
    }
}
