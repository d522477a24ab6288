//! Integration tests, as one binary so that they are linked once. Every random choice is seeded.

mod fixtures;
mod import;
mod inflate;
mod laws;
mod limits;
#[path = "../mount/model.rs"]
mod mount;
mod partitions;
mod plans;
mod refusals;
mod releases;
mod schema;
mod support;
mod text_dialects;
mod text_evidence;
mod text_faults;
mod text_properties;
mod verify;
mod yarn;
