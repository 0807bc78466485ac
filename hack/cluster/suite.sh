#!/usr/bin/env bash
# The second half of hack/test-cluster.sh, which may run inside a node: it gives the cluster the images, and runs the tests.
#
#   suite.sh ctr|kind|registry FOLDER [GO-TEST-FLAG...]
set -euo pipefail

# shellcheck source=hack/cache.sh
. "$(dirname "$0")/../cache.sh"
loader=$1 work=$2
shift 2

case $loader in
ctr) kubeconfig=$CHANDLER_NODE/etc/kubeconfig repository=chandler.test ;;
kind) kubeconfig=$work/kubeconfig repository=chandler.test ;;
registry) kubeconfig=$(realpath "$CHANDLER_CLUSTER") repository=${CHANDLER_REGISTRY%/}/chandler-test ;;
esac
# A new tag for each run keeps a node from using an earlier run's image.
tag=run-$(date +%s)
# kind reads this, also in the tutorial's commands.
export KIND_CLUSTER_NAME=${CHANDLER_KIND:-}

crane=$(awk '$1 == "github.com/google/go-containerregistry" { print $2 }' hack/image/go.mod)
build_crane() { GOBIN=$1 go install "github.com/google/go-containerregistry/cmd/crane@$crane" >&2; }

for layout in "$work"/images/*; do
	name=$repository/${layout##*/}:$tag
	case $loader in
	ctr) hack/node.sh load "$CHANDLER_NODE" "$layout" "$name" ;;
	kind) hack/cluster/image.sh archive "$layout" "$name" >"$work/image.tar" && kind load image-archive "$work/image.tar" ;;
	registry) folder=$(provide "crane-$crane" build_crane crane) && "$folder/crane" push "$layout" "$name" ;;
	esac >/dev/null || die "could not give the cluster the image $name"
done

mkdir "$work/bin"
printf '#!/usr/bin/env bash\nexec %q "$@"\n' "$PWD/hack/helm.sh" >"$work/bin/helm"
chmod +x "$work/bin/helm"
helm_and_chandler=$work/bin:$PWD/bin

PATH=$helm_and_chandler:$PATH go test -vet=off -count=1 -timeout 45m -parallel 8 ./test/cluster "$@" \
	-cluster.kubeconfig "$kubeconfig" -cluster.loader "$loader" -cluster.repository "$repository" -cluster.tag "$tag" \
	-cluster.released-chart "$work/released-chart/"
