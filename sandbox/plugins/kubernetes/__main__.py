from sandbox.plugins.kubernetes.provider import KubernetesProvider
from sandbox.plugins.serving import serve

if __name__ == "__main__":
    serve(KubernetesProvider())
