//! The gRPC contract, generated from `proto/`.

#[allow(missing_docs, clippy::all)]
mod generated {
    tonic::include_proto!("hooklane.v1");
}

pub use generated::*;
pub use prost_types::{Duration, FieldMask, Timestamp};

/// The contract as an encoded `FileDescriptorSet`, comments included.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
