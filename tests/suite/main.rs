//! Integration tests, as one binary so that they are linked once. Every random choice is seeded.

mod fixtures;
mod import;
mod inflate;
mod limits;
mod mount;
mod plans;
mod refusals;
mod releases;
mod support;
mod text_dialects;
mod text_evidence;
mod text_faults;
mod text_properties;
mod verify;
mod yarn;
