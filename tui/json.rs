//! The contract's messages as JSON: protobuf's mapping, with field names as in the `.proto` files.

use std::sync::LazyLock;

use anyhow::{Context, Result};
use prost::{Message, Name};
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, SerializeOptions};
use serde_json::Value;

const OPTIONS: SerializeOptions = SerializeOptions::new()
    .use_proto_field_name(true)
    .skip_default_fields(false)
    .stringify_64_bit_integers(false);

/// The build has decoded these bytes once already.
pub static CONTRACT: LazyLock<DescriptorPool> =
    LazyLock::new(|| DescriptorPool::decode(hooklane::v1::DESCRIPTORS).unwrap_or_default());

fn descriptor<M: Name>() -> Result<MessageDescriptor> {
    CONTRACT.get_message_by_name(&M::full_name()).context("the message is not in the contract")
}

pub fn of_dynamic(message: &DynamicMessage) -> Result<Value> {
    Ok(message.serialize_with_options(serde_json::value::Serializer, &OPTIONS)?)
}

pub fn of<M: Name>(message: &M) -> Result<Value> {
    of_dynamic(&DynamicMessage::decode(descriptor::<M>()?, &message.encode_to_vec()[..])?)
}

pub fn parse<M: Name + Message + Default>(value: Value) -> Result<M> {
    Ok(parse_dynamic(descriptor::<M>()?, value)?.transcode_to()?)
}

/// The parser's errors name no field, so the one at fault is found by trying each alone.
pub fn parse_dynamic(message: MessageDescriptor, value: Value) -> Result<DynamicMessage> {
    for (name, field) in value.as_object().into_iter().flatten() {
        DynamicMessage::deserialize(message.clone(), serde_json::json!({ name: field }))
            .context(name.clone())?;
    }
    Ok(DynamicMessage::deserialize(message, value)?)
}
