"""A gRPC server on Senzing's published protocol, which serves the entities that a test gives it."""

import json
from concurrent.futures import ThreadPoolExecutor

import grpc
from senzing import SzEngineFlags
from senzing_grpc_protobuf import szengine_pb2, szengine_pb2_grpc


def info(*entities):
    return json.dumps({"AFFECTED_ENTITIES": [{"ENTITY_ID": e} for e in entities]}).encode()


def fail(context, code, text="failed"):
    """An engine error, in the nested form that serve-grpc gives it."""
    error = {"function": "GetEntityByEntityID", "error": {"reason": f"SENZ{code:04}|{text}"}}
    context.abort(grpc.StatusCode.UNKNOWN, json.dumps({"function": "server", "error": error}))


class SenzingServer(szengine_pb2_grpc.SzEngineServicer):
    """`entities` maps an id to (data source, record id) pairs.

    `on_fetch(entity, context)` runs after the entity is read, to delay, fail or replace the reply.
    """

    def __init__(self, certificates=None):
        self.entities = {}
        self.fetched = []
        self.on_fetch = lambda entity, context: None
        self._server = grpc.server(ThreadPoolExecutor(32))
        szengine_pb2_grpc.add_SzEngineServicer_to_server(self, self._server)
        if certificates:
            pair = (certificates.key.read_bytes(), certificates.cert.read_bytes())
            mutual = grpc.ssl_server_credentials([pair], certificates.ca.read_bytes(), True)
            port = self._server.add_secure_port("127.0.0.1:0", mutual)
        else:
            port = self._server.add_insecure_port("127.0.0.1:0")
        self.address = f"127.0.0.1:{port}"

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop(0).wait()

    def GetEntityByEntityId(self, request, context):
        self.fetched.append(request.entity_id)
        records = list(self.entities.get(request.entity_id, []))
        if reply := self.on_fetch(request.entity_id, context):
            return szengine_pb2.GetEntityByEntityIdResponse(result=reply)
        if not records:
            fail(context, 37, f"Unknown resolved entity value '{request.entity_id}'")
        entity = {"ENTITY_ID": request.entity_id}
        if request.flags & SzEngineFlags.SZ_ENTITY_INCLUDE_RECORD_DATA:
            entity["RECORDS"] = [{"DATA_SOURCE": s, "RECORD_ID": r} for s, r in records]
            if request.flags & SzEngineFlags.SZ_ENTITY_INCLUDE_RECORD_MATCHING_INFO:
                for index, record in enumerate(entity["RECORDS"]):
                    record["MATCH_KEY"] = "+NAME" if index else ""
        result = json.dumps({"RESOLVED_ENTITY": entity})
        return szengine_pb2.GetEntityByEntityIdResponse(result=result)
