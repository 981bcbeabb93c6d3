import { store } from "@graphprotocol/graph-ts";
import { Price, Service } from "../../generated/types/schema";
import {
  AcceptedAssetSet,
  DescriptorSet,
  ServiceDelisted,
  ServiceRegistered,
} from "../../generated/types/ServiceRegistry/ServiceRegistry";
import { operatorAt } from "../operator";

export function onServiceRegistered(event: ServiceRegistered): void {
  const service = new Service(event.params.serviceId.toString());
  service.operator = operatorAt(event.params.operator).id;
  service.category = event.params.category;
  service.descriptorURI = event.params.descriptorURI;
  service.active = true;
  service.listedAt = event.block.timestamp;
  service.save();
}

export function onAcceptedAssetSet(event: AcceptedAssetSet): void {
  const service = event.params.serviceId.toString();
  const id = `${service}-${event.params.asset.toHexString()}`;
  if (event.params.price.isZero()) {
    store.remove("Price", id);
    return;
  }
  const price = new Price(id);
  price.service = service;
  price.asset = event.params.asset;
  price.pricePerCall = event.params.price;
  price.save();
}

export function onDescriptorSet(event: DescriptorSet): void {
  const service = Service.load(event.params.serviceId.toString())!;
  service.descriptorURI = event.params.descriptorURI;
  service.save();
}

export function onServiceDelisted(event: ServiceDelisted): void {
  const service = Service.load(event.params.serviceId.toString())!;
  service.active = false;
  service.save();
}
