"""The Schema Registry and Catalog, through aepp."""

import time

from forebay.engine.schema.standard import EVENT, PROFILE, RECORD, TIME_SERIES, XDM

DETAILS = XDM + "context/profile-person-details"


def club(namespace, title="Club fields"):
    fields = {"memberId": {"type": "string"}, "points": {"type": "integer"}}
    own = {"type": "object", "required": ["memberId"], "properties": fields}
    return {
        "title": title,
        "type": "object",
        "meta:intendedToExtend": [PROFILE],
        "definitions": {"club": {"type": "object", "properties": {namespace: own}}},
        "allOf": [{"$ref": "#/definitions/club"}],
    }


def ids(resources):
    return [each["$id"] for each in resources]


def test_field_groups_classes_and_schemas(aep):
    registry = aep.service("schema.Schema")
    namespace = f"_{registry.getTenantId()}"

    group = registry.createFieldGroup(club(namespace))
    schema = registry.createProfileSchema("Members", [group["$id"]], description="Of the club")

    assert (schema["version"], schema["meta:class"]) == ("1.0", PROFILE)
    assert schema["meta:extends"] == [PROFILE, RECORD, group["$id"]]
    assert schema["meta:tenantNamespace"] == namespace
    assert registry.getSchema(schema["meta:altId"], full=False) == schema
    assert ids(registry.getFieldGroups()) == [group["$id"]]
    assert DETAILS in ids(registry.getFieldGroupsGlobal())
    assert ids(registry.getClassesGlobal()) == [PROFILE, EVENT]
    assert ids(registry.getBehaviors()) == [RECORD, TIME_SERIES]
    assert registry.getClass(EVENT)["properties"]["timestamp"]["meta:xdmType"] == "date-time"

    inside = f"/definitions/club/properties/{namespace}/properties"
    joined = {
        "op": "add",
        "path": f"{inside}/joined",
        "value": {"type": "string", "format": "date"},
    }
    changed = registry.patchFieldGroup(group["$id"], [joined])
    renamed = registry.putFieldGroup(group["$id"], changed | {"title": "Club"})
    assert (renamed["title"], renamed["version"]) == ("Club", "1.2")
    assert namespace in registry.getFieldGroup(group["$id"])["properties"]
    assert DETAILS in registry.addFieldGroupToSchema(schema["$id"], [DETAILS])["meta:extends"]
    full = registry.getSchema(schema["$id"])
    types = {k: v["meta:xdmType"] for k, v in full["properties"][namespace]["properties"].items()}
    assert types == {"memberId": "string", "points": "long", "joined": "date"}
    assert "person" in full["properties"]
    assert registry.putSchema(schema["$id"], full)["detail"].startswith("allOf: ")
    retitled = [{"op": "replace", "path": "/title", "value": "Club members"}]
    assert registry.patchSchema(schema["$id"], retitled)["title"] == "Club members"

    own = registry.createClass(title="Product", class_template=RECORD)
    products = registry.createSchema({"title": "Products", "allOf": [{"$ref": own["$id"]}]})
    visits = registry.createExperienceEventSchema("Visits", [])
    assert ids(registry.getClasses()) == [own["$id"]] == [products["meta:class"]]
    assert ids(registry.getSchemas()) == ids([visits, products, schema])
    assert ids(registry.getSchemas(classFilter=EVENT)) == [visits["$id"]]
    counts = {"schemas": 3, "mixins": 1, "datatypes": 0, "classes": 1, "unions": 0}
    assert registry.getStats()["counts"] == counts

    assert registry.deleteFieldGroup(group["$id"])["status"] == 409
    assert registry.deleteSchema(schema["$id"]) == 204
    assert registry.deleteFieldGroup(group["$id"]) == 204
    assert registry.getSchema(schema["$id"])["status"] == 404


def test_descriptors_and_the_union_tag(aep):
    registry = aep.service("schema.Schema")
    schema = registry.createProfileSchema("People", [DETAILS])["$id"]
    assert registry.enableSchemaForRealTime(schema)["detail"].startswith("meta:immutableTags: ")

    made = registry.createDescriptor(
        sourceSchema=schema, sourceProperty="/personID", namespace="CRM", primary=True
    )
    other = registry.createDescriptor(
        sourceSchema=schema, sourceProperty="/person/name/fullName", namespace="Name"
    )

    assert registry.getDescriptor(made["@id"]) == made
    assert registry.getDescriptors("xdm:descriptorIdentity") == [other, made]
    assert registry.getDescriptors(id_desc=True, prop="xdm:namespace==crm") == [made["@id"]]
    assert registry.enableSchemaForRealTime(schema)["meta:immutableTags"] == ["union"]
    moved = made | {"xdm:sourceProperty": "/_id"}
    assert registry.putDescriptor(made["@id"], moved) == {"@id": made["@id"]}
    assert registry.deleteDescriptor(made["@id"])["status"] == 400
    assert registry.deleteDescriptor(other["@id"]) == 204
    [left] = registry.getSchema(schema, desc=True)["meta:descriptors"]
    assert left["xdm:sourceProperty"] == "/_id"
    assert registry.deleteSchema(schema)["status"] == 409


def test_datasets(aep):
    registry, catalog = aep.service("schema.Schema"), aep.service("catalog.Catalog")
    schema = registry.createExperienceEventSchema("Visits", [])["$id"]

    made = [catalog.createDataSet(name=f"Visits {n}", schemaId=schema) for n in range(5)]
    dataset = made[0][0].removeprefix("@/dataSets/")

    def shown():
        return catalog.getDataSet(dataset)[dataset]

    assert len(catalog.getDataSets(limit=2)) == 5
    assert catalog.data.table_names["Visits 0"] == ["visits_0"]
    assert list(catalog.getDataSets(name="Visits 0")) == [dataset]
    assert shown()["classification"]["dataBehavior"] == "time-series"
    assert catalog.enableDatasetProfile(dataset)["detail"].startswith("tags: ")
    registry.enableSchemaForRealTime(schema)
    assert catalog.enableDatasetProfile(dataset) == made[0]
    assert catalog.enableDatasetIdentity(dataset) == catalog.enableDatasetUpsert(dataset) == made[0]
    assert shown()["tags"]["unifiedProfile"] == ["enabled:true", "isUpsert:true"]
    catalog.disableDatasetProfile(dataset)
    catalog.setDatasetTTL(dataset, "P90D")
    catalog.patchDataset(dataset, {"description": "Web"})
    assert shown()["tags"] == {
        "unifiedProfile": ["enabled:false"],
        "unifiedIdentity": ["enabled:true"],
        "adobe/pqs/table": ["visits_0"],
    }
    assert shown()["extensions"]["adobe_lakeHouse"]["rowExpiration"] == {"ttlValue": "P90D"}
    assert shown()["description"] == "Web"
    assert catalog.deleteDataSet(dataset) == 200
    assert catalog.getDataSet(dataset)["status"] == 404


def test_batches(aep):
    registry, catalog = aep.service("schema.Schema"), aep.service("catalog.Catalog")
    ingestion = aep.service("ingestion.DataIngestion")
    schema = registry.createExperienceEventSchema("Visits", [])["$id"]
    dataset = catalog.createDataSet(name="Visits", schemaId=schema)[0].removeprefix("@/dataSets/")

    def upload(record):
        batch, deadline = ingestion.createBatch(dataset)["id"], time.monotonic() + 120
        ingestion.uploadSmallFile(batch, dataset, "visits.json", [record])
        ingestion.uploadSmallFileFinish(batch)
        while "completed" not in catalog.getBatch(batch)[batch] and time.monotonic() < deadline:
            time.sleep(0.1)
        return batch

    good, bad = upload({"_id": "a", "timestamp": "2026-01-01T00:00:00Z"}), upload({"_id": "b"})

    assert catalog.getBatch(good)[good]["metrics"]["outputRecordCount"] == 1
    assert list(catalog.getBatches(limit=1, n_results=5, dataSet=dataset)) == [bad, good]
    assert list(catalog.getBatches(status="failure")) == [bad]
    failed = catalog.getFailedBatchesDF()
    assert list(failed.index) == [bad]
    assert "INGEST-1555-400" in failed.loc[bad, "errorCode"]
    assert catalog.getLastBatches(dataset)[dataset] == {
        "lastBatchId": bad,
        "lastBatchStatus": "failed",
        "lastSuccessfulBatchId": good,
        "lastFailedBatchId": bad,
    }
    assert catalog.deleteDataSet(dataset) == 200
    assert catalog.getBatches() == {}
