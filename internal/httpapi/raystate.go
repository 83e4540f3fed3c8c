package httpapi

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gyre/gyre/internal/base/fault"
	"github.com/gyre/gyre/internal/cluster/resource"
	"github.com/gyre/gyre/internal/cluster/rules"
	"github.com/gyre/gyre/internal/httpapi/route"
	"github.com/gyre/gyre/proto"
)

// This is the part of Ray's state API that `ray list` and `ray get` need for nodes and jobs.

const defaultRowLimit = 100

type nodeRow struct {
	ID        string             `json:"node_id"`
	IP        string             `json:"node_ip"`
	Name      string             `json:"node_name"`
	IsHead    bool               `json:"is_head_node"`
	State     string             `json:"state"`
	Message   *string            `json:"state_message"`
	Resources map[string]float64 `json:"resources_total"`
	Labels    struct{}           `json:"labels"`
}

// rayNodeID returns an id that is as long as Ray's.
func rayNodeID(info *proto.NodeInfo) string {
	return fmt.Sprintf("%x", sha256.Sum224([]byte(info.GetId())))
}

func listNodeRows(c route.Call) error {
	var rows []nodeRow
	for _, n := range c.Status().GetNodes() {
		info := n.GetInfo()
		row := nodeRow{
			ID: rayNodeID(info), IP: info.GetHost(), Name: info.GetName(), IsHead: info.GetId() == rules.HeadNode,
			State: "ALIVE", Resources: map[string]float64{},
		}
		for name, amount := range info.GetResources() {
			if amount > 0 {
				row.Resources[name] = amount
			}
		}
		if row.IsHead {
			row.Resources[resource.Head] = 1
		}
		if n.GetState() > proto.NodeState_NODE_STATE_DRAINING {
			row.State = "DEAD"
		}
		if n.GetState() != proto.NodeState_NODE_STATE_ALIVE || n.GetReason() != "" {
			row.Message = new(cmp.Or(n.GetReason(), rules.StateName(n.GetState())))
		}
		rows = append(rows, row)
	}
	return replyRows(c, rows, func(n nodeRow) map[string]string {
		return map[string]string{
			"node_id": n.ID, "node_ip": n.IP, "node_name": n.Name, "is_head_node": strconv.FormatBool(n.IsHead),
			"state": n.State,
		}
	})
}

func listJobRows(c route.Call) error {
	rows := allDetails(c)
	slices.Reverse(rows) // so that a limit cuts off the oldest
	return replyRows(c, rows, func(d details) map[string]string {
		return map[string]string{"job_id": d.ID, "submission_id": d.ID, "type": d.Type, "status": string(d.Status)}
	})
}

type rowList[Row any] struct {
	Total           int      `json:"total"`
	AfterTruncation int      `json:"num_after_truncation"`
	Filtered        int      `json:"num_filtered"`
	Rows            []Row    `json:"result"`
	PartialFailure  string   `json:"partial_failure_warning"`
	Warnings        []string `json:"warnings"`
}

// replyRows applies a request's filters and limit. columns gives those of a row that can be filtered by.
func replyRows[Row any](c route.Call, rows []Row, columns func(Row) map[string]string) error {
	query := c.URL.Query()
	keys, predicates, values := query["filter_keys"], query["filter_predicates"], query["filter_values"]
	limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(defaultRowLimit)))
	if err != nil || limit < 0 || len(predicates) != len(keys) || len(values) != len(keys) {
		return fault.Inputf("limit must be a whole number, and each filter have a key, a predicate and a value")
	}
	list := rowList[Row]{Total: len(rows), AfterTruncation: len(rows)}
	for i, key := range keys {
		key = strings.ToLower(key)
		if known := slices.Sorted(maps.Keys(columns(*new(Row)))); !slices.Contains(known, key) ||
			predicates[i] != "=" && predicates[i] != "!=" {
			return fault.Inputf("a filter is one of %s, then = or !=, then a value", strings.Join(known, ", "))
		}
		rows = slices.DeleteFunc(rows, func(row Row) bool {
			return strings.EqualFold(columns(row)[key], values[i]) != (predicates[i] == "=")
		})
	}
	list.Filtered, list.Rows = len(rows), append([]Row{}, rows[:min(limit, len(rows))]...)
	return replyData(c, map[string]any{"result": list})
}

// replyData responds with data in the envelope of Ray's dashboard.
func replyData(c route.Call, data map[string]any) error {
	return route.Reply(c, struct {
		Result  bool           `json:"result"`
		Message string         `json:"msg"`
		Data    map[string]any `json:"data"`
	}{true, "", data})
}
