"""An admission webhook that refuses whatever it is asked about. It runs in a pod."""

import json
import ssl
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Refuser(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        status = {"message": f"the drill refuses {request['name']}"}
        answer = {"uid": request["uid"], "allowed": False, "status": status}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(review | {"response": answer}).encode())


tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("/files/pair.pem")
server = ThreadingHTTPServer(("", 8443), Refuser)
server.socket = tls.wrap_socket(server.socket, server_side=True)
server.serve_forever()
